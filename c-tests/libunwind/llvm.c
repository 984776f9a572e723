/* A client of LLVM's libunwind, by that library's own header. */
#include LLVM_HEADER

#include "support.h"

#define CURSOR_HERE                        \
    unw_context_t context;                 \
    unw_cursor_t cursor;                   \
    CHECK_EQ(unw_getcontext(&context), 0); \
    CHECK_EQ(unw_init_local(&cursor, &context), 0)

static unw_word_t reg(unw_cursor_t *cursor, int number)
{
    unw_word_t value;
    CHECK_EQ(unw_get_reg(cursor, number, &value), 0);
    return value;
}

/* Takes the same steps with our cursor and with LLVM's own. */
static void agrees_with_llvm(void)
{
    CURSOR_HERE;
    unw_cursor_t peer;
    int (*their_init)(unw_cursor_t *, unw_context_t *) = load_symbol("libunwind.so.1", "unw_init_local", NULL);
    CHECK(their_init != unw_init_local);
    CHECK_EQ(their_init(&peer, &context), 0);
    void *frames[64];
    int count = 0, more;
    do {
        static const int preserved[] = { UNW_REG_IP, UNW_REG_SP, UNW_X86_64_RBX, UNW_X86_64_RBP,
                                         UNW_X86_64_R12, UNW_X86_64_R15 };
        for (size_t i = 0; i < COUNT(preserved); i++) {
            CHECK_EQ(reg(&cursor, preserved[i]), reg(&peer, preserved[i]));
            CHECK_STR(unw_regname(&cursor, preserved[i]), unw_regname(&peer, preserved[i]));
        }
        unw_proc_info_t ours, theirs;
        CHECK_EQ(unw_get_proc_info(&cursor, &ours), unw_get_proc_info(&peer, &theirs));
        CHECK(ours.start_ip == theirs.start_ip && ours.end_ip == theirs.end_ip);
        CHECK(ours.lsda == theirs.lsda && ours.handler == theirs.handler);
        CHECK_EQ(unw_is_signal_frame(&cursor), unw_is_signal_frame(&peer));
        frames[count++] = (void *)reg(&cursor, UNW_REG_IP);
        CHECK_EQ(more = unw_step(&cursor), unw_step(&peer));
    } while (more > 0 && count < 64);
    CHECK(more == 0 && find_chain(frames, count) > 0);
}

static void compare_in_handler(UNUSED int number)
{
    agrees_with_llvm();
}

static void agrees_across_a_signal(void)
{
    signal(SIGUSR1, compare_in_handler);
    raise(SIGUSR1);
}

/* LLVM itself names only exported functions. */
static void names_static_functions(void)
{
    CURSOR_HERE;
    char name[64];
    unw_word_t offset;
    unw_fpreg_t real;
    CHECK_EQ(unw_get_proc_name(&cursor, name, sizeof name, &offset), 0);
    CHECK_STR(name, __func__);
    CHECK_PTR(reg(&cursor, UNW_REG_IP) - offset, names_static_functions);
    CHECK_EQ(unw_get_reg(&cursor, 99, &offset), UNW_EBADREG);
    CHECK_EQ(unw_get_fpreg(&cursor, UNW_X86_64_XMM0, &real), UNW_EBADREG);
    CHECK_EQ(unw_set_reg(&cursor, UNW_REG_IP, 64), 0);
    CHECK_EQ(unw_get_proc_name(&cursor, name, sizeof name, &offset), UNW_EUNSPEC);
}

static NOINLINE long resume_caller(void)
{
    CURSOR_HERE;
    CHECK_EQ(unw_step(&cursor), 1);
    CHECK_EQ(unw_set_reg(&cursor, UNW_X86_64_RAX, 42), 0);
    return unw_resume(&cursor);
}

static void resumes(void)
{
    CHECK_EQ(resume_caller(), 42);
}

static void an_unwinder_keeps_its_own_function(void)
{
    int (*init_own)(void) = load_symbol("./old_llvm.so", "init_own", NULL);
    CHECK_EQ(init_own(), 77);
}

MAIN(CASE(agrees_with_llvm), CASE(agrees_across_a_signal), CASE(names_static_functions), CASE(resumes),
     CASE(an_unwinder_keeps_its_own_function))
