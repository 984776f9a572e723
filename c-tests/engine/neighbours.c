/* A trace leaves alone what lies around it: protected data, and the signal stack. */
#include "support.h"

#include <outwards.h>
#include <setjmp.h>
#include <sys/mman.h>

enum { LARGEST_PAGE = 64 << 10 };

static _Alignas(LARGEST_PAGE) char sealed[LARGEST_PAGE] = { 1 };
static sigjmp_buf recovery;

static void check_chain(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
    outwards_frame frames[64];
    size_t count, found = 0;
    outwards_trace_context(context, NULL, frames, COUNT(frames), &count);
    for (size_t i = 0; i < count; i++)
        found += frames[i].address == (uintptr_t)chain_address(0);
    CHECK_EQ(found, 1);
    siglongjmp(recovery, 1);
}

static void a_call_into_protected_data(void)
{
    void (*volatile wild)(void) = (void (*)(void))(uintptr_t)(sealed + 64);
    REQUIRE(mprotect(sealed, sizeof sealed, PROT_NONE) == 0);
    on_signal(SIGSEGV, check_chain);
    if (!sigsetjmp(recovery, 1))
        wild();
}

static void name_this_function(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    outwards_frame frame;
    outwards_location location = { .size = sizeof location };
    size_t count;
    outwards_trace(NULL, &frame, 1, &count);
    outwards_lookup(NULL, &frame, 0, &location);
    CHECK_STR(location.function, "name_this_function");
}

static void the_signal_stack_outlasts_naming(void)
{
    char *start = use_signal_stack(LARGEST_PAGE);
    on_signal(SIGUSR1, name_this_function);
    raise(SIGUSR1);
    stack_t after;
    REQUIRE(sigaltstack(NULL, &after) == 0);
    CHECK_PTR(after.ss_sp, start);
    CHECK_EQ(after.ss_flags, 0);
}

MAIN(CASE(a_call_into_protected_data), CASE(the_signal_stack_outlasts_naming))
