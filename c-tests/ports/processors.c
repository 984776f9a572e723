/* What each processor does in its own way. Built with and without unwind tables. */
#include <outwards.h>
#include <unwind.h>

#include "support.h"

enum { MOST = 64 };
int backtrace(void **frames, int size);

static void check_whole(void)
{
    outwards_cursor cursor;
    outwards_frame frame;
    void *frames[MOST];
    int end, count = 0;
    CHECK_EQ(outwards_cursor_init(&cursor, NULL), 0);
    while ((end = outwards_cursor_next(&cursor, &frame)) == 0)
        count++;
    CHECK_EQ(end, OUTWARDS_END_OUTERMOST);
    CHECK_EQ(backtrace(frames, MOST), count);
    CHECK(find_chain(frames, count) > 0);
}

static void ends_at_the_outermost_frame(void)
{
    check_whole();
    join_thread(start_thread(check_whole));
}

static void plain_handler(UNUSED int number)
{
    check_whole();
}

static void informed_handler(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    check_whole();
}

/* i386, Arm, 32-bit PowerPC and s390x build another frame for each kind of handler. */
static void both_kinds_of_signal_frame(void)
{
    signal(SIGUSR1, plain_handler);
    on_signal(SIGUSR2, informed_handler);
    for (int round = 0; round < 2; round++) {
        raise(SIGUSR1);
        raise(SIGUSR2);
    }
}

static void *volatile leaf_caller;
static int *volatile nowhere;

static NOINLINE int faulting_leaf(void)
{
    leaf_caller = RETURN_ADDRESS();
    return *nowhere;
}

static void check_leaf(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
    void *frames[MOST];
    int count = backtrace(frames, MOST), at = find_frame(frames, count, context_ip(context));
    CHECK(at > 0);
    CHECK_PTR(frames[at + 1], leaf_caller);
    check_whole();
    _exit(0);
}

static void first_caller_in_the_link_register(void)
{
    on_signal(SIGSEGV, check_leaf);
    CHECK_EQ(faulting_leaf(), -1);
}

struct search {
    uintptr_t ip, sp, cfa;
};

static _Unwind_Reason_Code find_stack_pointer(struct _Unwind_Context *context, void *argument)
{
    struct search *search = argument;
    if (_Unwind_GetIP(context) == search->ip) {
        search->sp = _Unwind_GetGR(context, __builtin_dwarf_sp_column());
        search->cfa = _Unwind_GetCFA(context);
    }
    return _URC_NO_REASON;
}

/* On Arm both getters are inline calls of _Unwind_VRS_Get. */
static NOINLINE void libgcc_gives_the_true_stack_pointer(void)
{
#ifdef __s390x__
    enum { BIAS = 160 };
#else
    enum { BIAS = 0 };
#endif
    struct search search = { .ip = (uintptr_t)RETURN_ADDRESS() };
    _Unwind_Backtrace(find_stack_pointer, &search);
    CHECK_PTR(search.cfa, __builtin_dwarf_cfa());
    CHECK_EQ(search.sp, search.cfa - BIAS);
}

MAIN(CASE(ends_at_the_outermost_frame), CASE(both_kinds_of_signal_frame),
     CASE(first_caller_in_the_link_register), CASE(libgcc_gives_the_true_stack_pointer))
