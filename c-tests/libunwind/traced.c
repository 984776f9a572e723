/* _UPT_* on a child that stops itself. Needs first.so and second.so, from relay.c. */
#include <dlfcn.h>
#include <libunwind-ptrace.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "walk.h"

/* What the child saw of its own stack before it stopped. */
static struct walk *own;
static pid_t child;
static void *thread;

static NOINLINE void stop(void)
{
    own->count = unw_backtrace(own->ip, MOST_FRAMES);
    kill(getpid(), SIGSTOP);
}

static void await_stop(void)
{
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
}

static void next_stop(void)
{
    REQUIRE(ptrace(PTRACE_CONT, child, 0, 0) == 0);
    await_stop();
}

static void trace(void (*body)(void))
{
    own = mmap(NULL, sizeof *own, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if ((child = fork()) == 0) {
        REQUIRE(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
        body();
        _exit(0);
    }
    await_stop();
    REQUIRE(ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_EXITKILL) == 0);
    thread = _UPT_create(child);
}

static int forward_read(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                        void *argument)
{
    return _UPT_access_mem(space, address, value, write, argument);
}

/* With `is_wrapped`, the walk has to go through the accessors. */
static unw_addr_space_t new_space(bool is_wrapped)
{
    unw_accessors_t accessors = _UPT_accessors;
    if (is_wrapped)
        accessors.access_mem = forward_read;
    unw_addr_space_t space = unw_create_addr_space(&accessors, 0);
    unw_set_caching_policy(space, is_wrapped ? UNW_CACHE_NONE : UNW_CACHE_GLOBAL);
    return space;
}

/* Checks the walk against the child's own, and returns a cursor at the caller of `stop`. */
static unw_cursor_t check_stop(unw_addr_space_t space)
{
    unw_cursor_t cursor;
    CHECK_EQ(unw_init_remote(&cursor, space, thread), 0);
    struct walk walk = walk_from(cursor);
    int inner = walk.count - (own->count - 1);
    check_whole(walk);
    CHECK(inner > 0 && !memcmp(walk.ip + inner, own->ip + 1, (own->count - 1) * sizeof *own->ip));
    while (inner--)
        CHECK_EQ(unw_step(&cursor), 1);
    return cursor;
}

static NOINLINE void descend(int depth)
{
    volatile char padding[700] = { 0 };
    depth ? descend(depth - 1) : stop();
    (void)padding[0];
}

static void stop_at_each_depth(void)
{
    for (int round = 0;; round++)
        descend(round * 37 % 80);
}

static void each_stop_has_its_own_stack(void)
{
    trace(stop_at_each_depth);
    unw_addr_space_t spaces[] = { new_space(false), new_space(true) };
    for (int round = 0; round < 40; round++, next_stop()) {
        unw_cursor_t cursor = check_stop(spaces[round % 5 == 0]);
        unw_proc_info_t info;
        char path[4096], program[4096] = "";
        check_name(&cursor, "descend");
        CHECK_EQ(unw_get_proc_info(&cursor, &info), 0);
        CHECK_PTR(info.start_ip, descend);
        CHECK_EQ(unw_get_proc_name(&cursor, path, 4, NULL), -UNW_ENOMEM);
        CHECK_EQ(unw_get_elf_filename(&cursor, path, sizeof path, NULL), 0);
        REQUIRE(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
        CHECK_STR(path, program);
    }
    _UPT_destroy(thread);
}

static void stop_in(const char *path, const char *name)
{
    void *library;
    ((int (*)(void (*)(void)))load_symbol(path, name, &library))(stop);
    dlclose(library);
}

static void swap_libraries(void)
{
    for (;;) {
        stop_in("./first.so", "first");
        stop_in("./second.so", "second");
        stop();
    }
}

static void follows_libraries_without_a_flush(void)
{
    static const char *const names[] = { "first", "second", "swap_libraries" };
    trace(swap_libraries);
    unw_addr_space_t spaces[] = { new_space(false), new_space(true) };
    for (int round = 0; round < 12; round++, next_stop()) {
        unw_cursor_t cursor = check_stop(spaces[round / 6]);
        check_name(&cursor, names[round % 3]);
    }
}

static void unmapped_code_has_no_name(void)
{
    trace(swap_libraries);
    next_stop();
    unw_addr_space_t space = new_space(false);
    unw_cursor_t cursor = check_stop(space);
    unw_proc_info_t info;
    char name[64];
    check_name(&cursor, "second");
    next_stop();
    CHECK_EQ(unw_get_proc_name(&cursor, name, sizeof name, NULL), -UNW_ENOINFO);
    CHECK_EQ(unw_get_proc_info_by_ip(space, reg(&cursor, UNW_REG_IP), &info, thread), -UNW_ENOINFO);
    CHECK(walk_from(cursor).end <= 0);
}

static void an_exit_ends_the_walk_with_an_error(void)
{
    for (int is_wrapped = 0; is_wrapped < 2; is_wrapped++) {
        trace(stop_at_each_depth);
        unw_addr_space_t space = new_space(is_wrapped);
        unw_cursor_t cursor = check_stop(space);
        unw_word_t word, sp = reg(&cursor, UNW_REG_SP);
        char name[64];
        REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
        CHECK_EQ(walk_from(cursor).end, -UNW_EINVAL);
        CHECK_EQ(unw_get_proc_name(&cursor, name, sizeof name, NULL), -UNW_ENOINFO);
        CHECK_EQ(walk_from(cursor).end, -UNW_EINVAL);
        CHECK_EQ(_UPT_access_mem(space, sp, &word, 0, thread), -UNW_EINVAL);
        CHECK_EQ(unw_init_remote(&cursor, space, thread), -UNW_EBADREG);
    }
}

static NOINLINE int stop_for_good(void)
{
    stop();
    return own->count;
}

static void exit_with_result(void)
{
    _exit(stop_for_good());
}

static void resumes_an_outer_frame(void)
{
    trace(exit_with_result);
    unw_cursor_t cursor = check_stop(new_space(false));
    unw_word_t word;
    int status;
    CHECK_EQ(_UPT_access_reg(NULL, 999, &word, 0, thread), -UNW_EBADREG);
    CHECK_EQ(unw_step(&cursor), 1);
    CHECK_EQ(unw_set_reg(&cursor, UNW_REG_EH, 201), 0);
    CHECK_EQ(unw_resume(&cursor), 0);
    REQUIRE(waitpid(child, &status, 0) == child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 201);
}

MAIN(CASE(each_stop_has_its_own_stack), CASE(follows_libraries_without_a_flush),
     CASE(unmapped_code_has_no_name), CASE(an_exit_ends_the_walk_with_an_error),
     CASE(resumes_an_outer_frame))
