/* Cursors of this process. Built with and without UNW_LOCAL_ONLY. */
#include <errno.h>
#include <fcntl.h>

#include "walk.h"

static void walks_the_chain(void)
{
    errno = EDOM;
    CURSOR_HERE;
    struct walk walk = walk_from(cursor);
    check_whole(walk);
    CHECK_PTR(walk.ip[1], RETURN_ADDRESS());
    void *flat[MOST_FRAMES];
    CHECK_EQ(unw_backtrace(flat, MOST_FRAMES), walk.count);
    CHECK(!memcmp(flat + 1, walk.ip + 1, (walk.count - 1) * sizeof *flat));
    CHECK_EQ(errno, EDOM);
}

static void a_copy_goes_on_alone(void)
{
    CURSOR_HERE;
    CHECK_EQ(unw_step(&cursor), 1);
    unw_cursor_t copy = cursor;
    unw_word_t sp = reg(&cursor, UNW_REG_SP);
    while (unw_step(&cursor) > 0)
        CHECK(reg(&cursor, UNW_REG_SP) > sp);
    CHECK_EQ(reg(&cursor, UNW_REG_IP), 0);
    CHECK_EQ(unw_step(&cursor), 0);
    memset(&cursor, 0xff, sizeof cursor);
    CHECK_EQ(reg(&copy, UNW_REG_SP), sp);
    check_whole(walk_from(copy));
}

static void refuses_bad_arguments(void)
{
    CURSOR_HERE;
    static const int numbers[] = { -1, 300, 1000, INT32_MAX, INT32_MIN };
    for (size_t i = 0; i < COUNT(numbers); i++) {
        unw_word_t value = 7;
        unw_fpreg_t real;
        unw_save_loc_t place;
        CHECK_EQ(unw_get_reg(&cursor, numbers[i], &value), -UNW_EBADREG);
        CHECK_EQ(value, 7);
        CHECK_EQ(unw_set_reg(&cursor, numbers[i], 0), -UNW_EBADREG);
        CHECK_EQ(unw_get_fpreg(&cursor, numbers[i], &real), -UNW_EBADREG);
        CHECK_EQ(unw_get_save_loc(&cursor, numbers[i], &place), 0);
        CHECK_EQ(place.type, UNW_SLT_NONE);
        CHECK_STR(unw_regname(numbers[i]), "???");
    }
    CHECK_STR(unw_strerror(INT32_MIN), unw_strerror(-99));
    CHECK_EQ(unw_init_local2(&cursor, &context, 2), -UNW_EINVAL);
    CHECK_EQ(unw_init_local(&cursor, NULL), -UNW_EINVAL);
    CHECK_EQ(unw_init_remote(&cursor, NULL, NULL), -UNW_EINVAL);
}

static void names_procedures(void)
{
    CURSOR_HERE;
    char name[32];
    unw_word_t offset, ip = reg(&cursor, UNW_REG_IP);
    unw_proc_info_t info, by_ip;
    CHECK_EQ(unw_get_proc_name(&cursor, name, sizeof name, &offset), 0);
    CHECK_STR(name, __func__);
    CHECK_EQ(unw_get_proc_info(&cursor, &info), 0);
    CHECK_EQ(info.start_ip, (uintptr_t)CODE_OF(names_procedures));
    CHECK_EQ(info.start_ip + offset, ip);
    CHECK(info.end_ip > ip);

    CHECK_EQ(unw_get_proc_info_by_ip(unw_local_addr_space, ip, &by_ip, NULL), 0);
    CHECK_EQ(by_ip.end_ip, info.end_ip);
    CHECK_EQ(unw_get_proc_name_by_ip(unw_local_addr_space, info.start_ip, name, 32, &offset, NULL), 0);
    CHECK_STR(name, __func__);
    CHECK_EQ(offset, 0);

    CHECK_EQ(unw_get_proc_info_by_ip(unw_local_addr_space, 64, &by_ip, NULL), -UNW_ENOINFO);
    CHECK_EQ(unw_get_proc_name_by_ip(unw_local_addr_space, 64, name, 32, NULL, NULL), -UNW_ENOINFO);
    CHECK_STR(name, "");
}

static void cuts_names(void)
{
    CURSOR_HERE;
    for (size_t size = 0; size <= sizeof __func__; size++) {
        char name[32];
        memset(name, '#', sizeof name);
        int code = unw_get_proc_name(&cursor, name, size, NULL);
        CHECK_EQ(code, size == sizeof __func__ ? 0 : -UNW_ENOMEM);
        CHECK_EQ(name[size], '#');
        CHECK(size == 0 || (name[size - 1] == 0 && !memcmp(name, __func__, size - 1)));
    }
}

static void names_files(void)
{
    CURSOR_HERE;
    char path[4096], code[8];
    unw_word_t offset, by_ip, ip = reg(&cursor, UNW_REG_IP);
    CHECK_EQ(unw_get_elf_filename(&cursor, path, sizeof path, &offset), 0);
    CHECK_EQ(pread(open(path, O_RDONLY), code, sizeof code, offset), sizeof code);
    CHECK(!memcmp(code, (void *)ip, sizeof code));
    CHECK_EQ(unw_get_elf_filename_by_ip(unw_local_addr_space, ip, path, 2, &by_ip, NULL), -UNW_ENOMEM);
    CHECK_EQ(by_ip, offset);
    CHECK_EQ(unw_get_elf_filename_by_ip(unw_local_addr_space, 64, path, 9, NULL, NULL), -UNW_ENOINFO);
}

static void inspect_signal(UNUSED int number, UNUSED siginfo_t *info, void *interrupted)
{
    CURSOR_HERE;
    unw_proc_info_t procedure;
    check_whole(walk_from(cursor));
    CHECK_EQ(unw_step(&cursor), 1);
    CHECK_EQ(unw_is_signal_frame(&cursor), 0);
    unw_get_proc_info(&cursor, &procedure);
    CHECK_EQ(unw_is_signal_frame(&cursor), 1);
    CHECK_EQ(unw_step(&cursor), 1);
    CHECK_EQ(unw_is_signal_frame(&cursor), 1);
    CHECK_PTR(reg(&cursor, UNW_REG_IP), context_ip(interrupted));
    CHECK_PTR(reg(&cursor, UNW_REG_SP), context_sp(interrupted));
    unw_get_proc_info(&cursor, &procedure);
    CHECK_EQ(unw_is_signal_frame(&cursor), 0);

    CHECK_EQ(unw_init_local2(&cursor, UNW_CONTEXT(interrupted), UNW_INIT_SIGNAL_FRAME), 0);
    CHECK_PTR(reg(&cursor, UNW_REG_IP), context_ip(interrupted));
    check_whole(walk_from(cursor));
}

static void crosses_signal_frames(void)
{
    use_signal_stack((1 << 16) + 4 * sizeof(unw_cursor_t));
    on_signal(SIGUSR1, inspect_signal);
    raise(SIGUSR1);
}

static NOINLINE void resume_outer(volatile int depth)
{
    CURSOR_HERE;
    while (depth--)
        CHECK_EQ(unw_step(&cursor), 1);
#if defined __powerpc__
    CHECK_EQ(unw_set_reg(&cursor, 3, 42), 0);
#elif defined __s390x__
    CHECK_EQ(unw_set_reg(&cursor, UNW_S390X_R2, 42), 0);
#else
    CHECK_EQ(unw_set_reg(&cursor, UNW_REG_EH, 42), 0);
#endif
    CHECK_EQ(unw_resume(&cursor), 1);
}

/* Keeps enough values across its call to overwrite its caller's registers. */
static NOINLINE long never_finishes(long a, long b, long c, long d, long e)
{
    static volatile long opaque;
    a += opaque, b += opaque, c += opaque, d += opaque, e += opaque;
    resume_outer(2);
    return a * opaque + b * opaque + c * opaque + d * opaque + e * opaque;
}

static void resumes_with_saved_registers(void)
{
    static volatile long seed = 1000;
    long a = seed + 1, b = seed + 2, c = seed + 3, d = seed + 4, e = seed + 5;
    CHECK_EQ(never_finishes(9, 8, 7, 6, 5), 42);
    CHECK(a == 1001 && b == 1002 && c == 1003 && d == 1004 && e == 1005);
}

static volatile int handler_calls;

static void leave_by_resuming(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *interrupted)
{
    CURSOR_HERE;
    handler_calls++;
    for (char name[64] = ""; strcmp(name, "resumes_out_of_a_handler");) {
        CHECK_EQ(unw_step(&cursor), 1);
        unw_get_proc_name(&cursor, name, sizeof name, NULL);
    }
    CHECK_EQ(unw_resume(&cursor), 1);
}

static void resumes_out_of_a_handler(void)
{
    use_signal_stack((1 << 16) + 4 * sizeof(unw_cursor_t));
    on_signal(SIGUSR1, leave_by_resuming);
    raise(SIGUSR1);
    raise(SIGUSR1); /* Delivered only if the mask was restored. */
    CHECK_EQ(handler_calls, 2);
}

static void local_accessors_serve_clients(void)
{
    CURSOR_HERE;
    unw_addr_space_t local = unw_local_addr_space;
    unw_accessors_t *accessors = unw_get_accessors(local);
    unw_word_t word = 5, value = 0;
    char name[64];
    CHECK_EQ(accessors->access_mem(local, (uintptr_t)&word, &value, 0, NULL), 0);
    CHECK_EQ(value, 5);
    CHECK(accessors->access_mem(local, 8, &value, 0, NULL) < 0);
    CHECK_EQ(accessors->get_proc_name(local, reg(&cursor, UNW_REG_IP), name, 64, &value, NULL), 0);
    CHECK_STR(name, __func__);
    CHECK_EQ(unw_set_caching_policy(local, UNW_CACHE_PER_THREAD), 0);
    CHECK_EQ(unw_set_cache_size(local, 1024, 0), 0);
    unw_flush_cache(local, 0, 0);

    unw_addr_space_t spaces[] = { local, unw_create_addr_space(accessors, 0) };
    for (size_t i = 0; i < COUNT(spaces); i++) {
        CHECK_EQ(unw_init_remote(&cursor, spaces[i], &context), 0);
        check_name(&cursor, __func__);
        check_whole(walk_from(cursor));
        unw_destroy_addr_space(spaces[i]);
    }
}

static int refuse(UNUSED unw_addr_space_t space, UNUSED unw_word_t ip, UNUSED unw_proc_info_t *info,
                  UNUSED int need_unwind_info, UNUSED void *argument)
{
    return -UNW_ESTOPUNWIND;
}

static void local_accessors_can_be_replaced(void)
{
    unw_get_accessors(unw_local_addr_space)->find_proc_info = refuse;
    CURSOR_HERE;
    CHECK_EQ(unw_step(&cursor), -UNW_ESTOPUNWIND);
}

MAIN(CASE(walks_the_chain), CASE(a_copy_goes_on_alone), CASE(refuses_bad_arguments),
     CASE(names_procedures), CASE(cuts_names), CASE(names_files), CASE(crosses_signal_frames),
     CASE(resumes_with_saved_registers), CASE(resumes_out_of_a_handler),
     CASE(local_accessors_serve_clients), CASE(local_accessors_can_be_replaced))
