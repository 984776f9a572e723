/* Handlers with little stack, for faults that leave the registers in a poor state. */
#include "tracer.h"

#include <setjmp.h>

enum { SIGNAL_STACK = 64 << 10, PAINT = 0x5c };

static struct trace trace;
static sigjmp_buf after_fault;
static char *signal_stack;
static void *fault_address;

static void trace_and_recover(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
    fault_address = context_ip(context);
    TAKE_TRACE(&trace);
    siglongjmp(after_fault, 1);
}

static NOINLINE void trace_fault(void (*faulty)(void))
{
    signal_stack = memset(use_signal_stack(SIGNAL_STACK), PAINT, SIGNAL_STACK);
    on_signal(SIGSEGV, trace_and_recover);
    if (!sigsetjmp(after_fault, 1))
        faulty();

    char *lowest = signal_stack;
    while (*lowest == PAINT)
        lowest++;
    int used = stack_pointer_at_trace() - lowest;
    say("%d bytes of stack", used);
    CHECK(used <= stack_limit());
    CHECK_TRACE(&trace, chain_in(&trace) > 0);
}

static void *recursive_return;
static volatile int calls;

static NOINLINE void recurse(void)
{
    char block[4000];
    __asm__ volatile("" : : "r"(block) : "memory");
    recursive_return = RETURN_ADDRESS();
    if (++calls)
        recurse();
}

static void overflow(void)
{
    calls = 0;
    trace_fault(recurse);
    int at = frame_in(&trace, fault_address), repeats = 0;
    CHECK_TRACE(&trace, at > 0);
    while (trace.frames[at + 1 + repeats] == recursive_return)
        repeats++;
    /* The last call faulted either before it was counted or while making the next. */
    CHECK_TRACE(&trace, repeats == calls || repeats == calls - 1);
}

static void stack_overflow(void)
{
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 256 << 10);
    pthread_attr_setguardsize(&small_stack, 64 << 10);
    REQUIRE(pthread_setattr_default_np(&small_stack) == 0);
    join_thread(start_thread(overflow));
    join_thread(start_thread(overflow));
}

static void (*volatile wild_target)(void);
static void *caller_return;

static NOINLINE void call_target(void)
{
    caller_return = RETURN_ADDRESS();
    wild_target();
}

static void check_wild_call(void *target)
{
    wild_target = FUNCTION_AT(target);
    trace_fault(call_target);
    int at = frame_in(&trace, caller_return);
    CHECK_TRACE(&trace, at > 0);
    CHECK_TRACE(&trace, (uintptr_t)trace.frames[at - 1] - (uintptr_t)CODE_OF(call_target) < 100);
}

static void call_through_null(void)
{
    check_wild_call(NULL);
}

static void call_to_unmapped_memory(void)
{
    check_wild_call((void *)0x400);
    check_wild_call(map_guarded(1 << 16) - 256);
}

static void call_to_data(void)
{
    static uint64_t in_program[8];
    check_wild_call(map_guarded(1 << 16) + 256);
    check_wild_call(in_program);
}

static void fault(UNUSED void *relay_return)
{
    raise(SIGSEGV);
}

static relay_function *relay;

static void fault_beneath_relay(void)
{
    relay(fault);
}

/* Reading a file, inflating it and decoding instructions all stay within the limit. */
static void costly_rules(void)
{
    const char *libraries[] = { "./debug_frame.so", "./no_tables.so", "./no_header.so" };
    for (size_t i = 0; i < COUNT(libraries); i++) {
        relay = load_symbol(libraries[i], "relay", NULL);
        trace_fault(fault_beneath_relay);
    }
}

MAIN(CASE(stack_overflow), CASE(call_through_null), CASE(call_to_unmapped_memory),
     CASE(call_to_data), CASE(costly_rules))
