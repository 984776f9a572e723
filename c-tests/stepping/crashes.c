/* Traces from a crash in code that has no tables, or at an address that has no code. This file is
 * built with frame pointers, so a walk that trusts one too soon leaves out a frame. */
#include "support.h"

#include <sys/mman.h>

int backtrace(void **frames, int capacity);

typedef long function(void);
function aborts, aborts_in_large_frame, fails_assertion, only_aborts, loops_for_ever, traps;
function jumps_wildly;
extern void *recorded;
extern function *volatile wild;

static void *outer_return;

static void on_crash(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
    for (int pass = 0; pass < 2; pass++) { /* The second meets cached rules. */
        void *frames[64];
        int count = backtrace(frames, COUNT(frames));
        int at = find_frame(frames, count, recorded ? recorded : context_ip(context));
        CHECK(at > 0 && find_chain(frames, count) > at + 2);
        CHECK_PTR(frames[at + (recorded ? 1 : 2)], outer_return);
    }
    _exit(0);
}

static NOINLINE void crash_in(function *volatile target)
{
    outer_return = RETURN_ADDRESS();
    on_signal(SIGABRT, on_crash);
    on_signal(SIGSEGV, on_crash);
    on_signal(SIGILL, on_crash);
    on_signal(SIGTRAP, on_crash);
    on_signal(SIGFPE, on_crash);
    target();
    CHECK(!"returned");
}

static void abort_call(void) { crash_in(aborts); }
static void abort_call_in_large_frame(void) { crash_in(aborts_in_large_frame); }
static void assertion(void) { crash_in(fails_assertion); }
static void no_return(void) { crash_in(only_aborts); }
static void endless_loop(void) { crash_in(loops_for_ever); }
static void trap(void) { crash_in(traps); }

static void null_pointer(void) { crash_in(FUNCTION_AT(NULL)); }

static void unmapped_pointer(void)
{
    char *page = map_guarded(getpagesize());
    crash_in(FUNCTION_AT(page - 64));
}

/* On x86 the bytes read as `pop %rbx; pop %rbx; pop %rbx; ret`. */
static char static_data[] __attribute__((aligned(4))) = "\x5b\x5b\x5b\xc3";

static void pointer_to_static_data(void) { crash_in(FUNCTION_AT(static_data)); }

static void pointer_to_mapped_data(void)
{
    crash_in(FUNCTION_AT(strcpy(map_guarded(getpagesize()) + 64, static_data)));
}

static void tail_call_through_null(void) { crash_in(jumps_wildly); }

static void tail_call_to_zeros(void)
{
    wild = FUNCTION_AT(map_guarded(getpagesize()));
    crash_in(jumps_wildly);
}

MAIN(CASE(abort_call), CASE(abort_call_in_large_frame), CASE(assertion), CASE(no_return),
     CASE(endless_loop), CASE(trap), CASE(null_pointer), CASE(unmapped_pointer),
     CASE(pointer_to_static_data), CASE(pointer_to_mapped_data), CASE(tail_call_through_null),
     CASE(tail_call_to_zeros))
