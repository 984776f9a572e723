/* Coroutines that a library switches by hand. A walk ends at their entry, however they begin. */
#include "tracer.h"

void switch_stack(void **save_sp, void *new_sp), start_coroutine(void);

enum { STACK = 64 << 10 };
static void *scheduler_sp, *coroutine_sp, *entry_return;

static void check_ends_at_entry(void)
{
    struct trace trace;
    TAKE_TRACE(&trace);
    int entry = chain_in(&trace) + CHAIN_LENGTH - 1;
    CHECK_TRACE(&trace, chain_in(&trace) > 0);
    if (entry_return)
        CHECK_TRACE(&trace, trace.count == entry + 2 && trace.frames[entry + 1] == entry_return);
    else
        CHECK_TRACE(&trace, trace.count == entry + 1);
}

static void entry(void)
{
    entry_return = RETURN_ADDRESS();
    for (;;) {
        call_beneath_chain(check_ends_at_entry);
        switch_stack(&coroutine_sp, scheduler_sp);
    }
}

/* Lays out what switch_stack pops. The words above it are stale return addresses. */
static void run(void (*first)(void), int words_above)
{
    void **top = (void **)(map_guarded(STACK) + STACK), **sp = top - words_above;
    for (void **word = sp; word < top; word++)
        *word = chain_address(0);
    if (first == entry)
        *--sp = NULL;
    *--sp = (void *)first;
    *--sp = NULL;          /* rbp */
    *--sp = (void *)entry; /* rbx */
    coroutine_sp = sp - 4;
    for (int i = 0; i < 3; i++)
        switch_stack(&scheduler_sp, coroutine_sp);
}

static void entered_through_a_stub(void)
{
    run(start_coroutine, 0);
    run(start_coroutine, 64);
}

static void entered_with_null_return_address(void)
{
    run(entry, 0);
    run(entry, 64);
}

MAIN(CASE(entered_through_a_stub), CASE(entered_with_null_return_address))
