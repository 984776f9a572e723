/* Counts the library's system calls, which it makes through the C library's `syscall`. */
#include "system_calls.h"
#include "support.h"

#include <dlfcn.h>

int backtrace(void **frames, int capacity);

static void *frames[8192];

/* The calls of each of so many traces from one place. */
static NOINLINE void count_calls(int capacity, int traces, long *first, long *last)
{
    for (volatile int trace = 0; trace < traces; trace++) {
        long before = system_calls;
        CHECK(backtrace(frames, capacity) >= 2);
        *(trace ? last : first) = system_calls - before;
    }
}

static void short_traces(void)
{
    long first, last;
    count_calls(2, 2, &first, &last);
    say("%ld system_calls, then %ld", first, last);
    CHECK(first < 80 && last < 50);
}

static void many_short_traces(void)
{
    long first, last;
    short_traces();
    count_calls(2, 100, &first, &last);
    CHECK_EQ(last, 0);
}

static void whole_traces(void)
{
    long first, last;
    count_calls(COUNT(frames), 2, &first, &last);
    CHECK(find_chain(frames, COUNT(frames)) > 4000);
    CHECK_EQ(last, 0);
}

static NOINLINE void descend(int depth, void (*function)(void))
{
    char area[1000];
    depth ? descend(depth - 1, function) : function();
    __asm__ volatile("" : : "r"(area) : "memory");
}

static void short_traces_of_a_deep_stack(void)
{
    descend(4000, many_short_traces);
}

static void whole_traces_of_a_deep_stack(void)
{
    descend(4000, whole_traces);
}

static void *call(void *function)
{
    call_beneath_chain(function);
    return NULL;
}

static void on_large_stack(void (*function)(void))
{
    pthread_attr_t attributes;
    pthread_t thread;
    REQUIRE(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, 256 << 20) == 0);
    REQUIRE(pthread_create(&thread, &attributes, call, function) == 0);
    join_thread(thread);
}

static void deep_stacks_of_other_threads(void)
{
    on_large_stack(short_traces_of_a_deep_stack);
    on_large_stack(whole_traces_of_a_deep_stack);
}

static void start_coroutine(void)
{
#ifdef __GLIBC__
    ucontext_t there, back;
    REQUIRE(getcontext(&there) == 0);
    there.uc_stack = (stack_t){ .ss_sp = map_guarded(4 << 20), .ss_size = 4 << 20 };
    there.uc_link = &back;
    makecontext(&there, short_traces, 0);
    REQUIRE(swapcontext(&back, &there) == 0);
#endif
}

static void coroutine_beside_a_large_stack(void)
{
    on_large_stack(start_coroutine);
}

MAIN(CASE(short_traces_of_a_deep_stack), CASE(whole_traces_of_a_deep_stack),
     CASE(deep_stacks_of_other_threads), CASE(coroutine_beside_a_large_stack))
