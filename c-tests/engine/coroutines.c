/* Stacks that belong to no thread. A walk ends at the coroutine's entry. */
#include "tracer.h"

#include <sys/mman.h>
#include <ucontext.h>

enum { STACK = 256 << 10 };
static ucontext_t scheduler, coroutine;
static void *entry_return;
static void (*body)(void);

static NOINLINE void entry(void)
{
    entry_return = RETURN_ADDRESS();
    call_beneath_chain(body);
}

static void run_on(char *stack, size_t size, void (*function)(void))
{
    body = function;
    REQUIRE(getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = size };
    coroutine.uc_link = &scheduler;
    makecontext(&coroutine, entry, 0);
    REQUIRE(swapcontext(&scheduler, &coroutine) == 0);
}

static void check_ends_at_entry(void)
{
    for (int i = 0; i < 2; i++) {
        struct trace trace;
        TAKE_TRACE(&trace);
        CHECK_TRACE(&trace, chain_in(&trace) > 0);
        CHECK_TRACE(&trace, chain_in(&trace) + CHAIN_LENGTH == trace.count - 1);
        CHECK_TRACE(&trace, trace.frames[trace.count - 1] == entry_return);
    }
}

static void mapped_stack(void)
{
    run_on(map_guarded(STACK), STACK, check_ends_at_entry);
    check_here();
}

/* Stale return addresses lie just above the entry. */
static void stack_inside_the_threads_own(void)
{
    void *words[STACK / sizeof(void *)];
    for (size_t i = 0; i < COUNT(words); i++)
        words[i] = chain_address(0);
    check_here();
    run_on((char *)words, STACK / 2, check_ends_at_entry);
    check_here();
}

static void stacks_that_come_and_go(void)
{
    for (size_t size = STACK; size >= STACK / 4; size /= 2) {
        char *stack = map_guarded(size);
        run_on(stack, size, check_ends_at_entry);
        munmap(stack, size);
    }
}

static void check_in_handler(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
    check_interrupted(context);
    check_ends_at_entry();
}

static void raise_signal(void)
{
    raise(SIGUSR1);
}

static void signal_in_coroutine(void)
{
    on_signal(SIGUSR1, check_in_handler);
    run_on(map_guarded(STACK), STACK, raise_signal);
    use_signal_stack(STACK);
    run_on(map_guarded(STACK), STACK, raise_signal);
}

MAIN(CASE(mapped_stack), CASE(stack_inside_the_threads_own), CASE(stacks_that_come_and_go),
     CASE(signal_in_coroutine))
