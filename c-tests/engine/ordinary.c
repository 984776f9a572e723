/* Stacks that any program has. */
#include "tracer.h"

#include <alloca.h>
#include <time.h>

static void first_and_second_trace(void)
{
    struct trace traces[2];
    for (volatile int i = 0; i < 2; i++)
        TAKE_TRACE(&traces[i]);
    CHECK_TRACE(&traces[0], chain_in(&traces[0]) == 2);
    CHECK_EQ(traces[1].count, traces[0].count);
    CHECK(memcmp(traces[0].frames, traces[1].frames, traces[0].count * sizeof(void *)) == 0);
}

static void on_threads(void)
{
    pthread_t threads[8];
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(first_and_second_trace);
    for (size_t i = 0; i < COUNT(threads); i++)
        join_thread(threads[i]);
}

enum { DEPTH = 4000 };
static void *recorded[DEPTH];

static NOINLINE void descend(int depth)
{
    /* Frames of many sizes, found through the frame pointer. */
    __asm__ volatile("" : : "r"(alloca(depth % 5 * 48)));
    recorded[depth] = RETURN_ADDRESS();
    if (depth > 0) {
        descend(depth - 1);
        return;
    }
    static void *frames[DEPTH + TRACE_CAPACITY];
    int count = trace_into(frames, COUNT(frames));
    CHECK_EQ(find_chain(frames, count), DEPTH + 2);
    CHECK(memcmp(frames + 1, recorded, sizeof recorded) == 0);
}

static void deep(void)
{
    descend(DEPTH - 1);
    descend(DEPTH - 1);
}

static void small_buffer(void)
{
    for (int capacity = 3; capacity < 8; capacity++) {
        void *frames[8];
        frames[capacity] = frames;
        CHECK(trace_into(frames, capacity) < capacity);
        CHECK_PTR(frames[capacity], frames);
    }
}

static NOINLINE void realigned_relay(void (*callback)(void *))
{
    _Alignas(256) char aligned[256];
    __asm__ volatile("" : : "r"(aligned), "r"(alloca(getpid() % 64)) : "memory");
    callback(RETURN_ADDRESS());
}

static NOINLINE void huge_relay(void (*callback)(void *))
{
    char huge[1 << 20];
    __asm__ volatile("" : : "r"(huge) : "memory");
    callback(RETURN_ADDRESS());
}

static void unusual_frames(void)
{
    for (int i = 0; i < 2; i++) {
        check_relay(realigned_relay);
        check_relay(huge_relay);
    }
}

static int compare_and_check(const void *left, const void *right)
{
    check_here();
    return *(const char *)left - *(const char *)right;
}

static void through_libc(void)
{
    char letters[] = "called back from the C library";
    qsort(letters, sizeof letters, 1, compare_and_check);
}

static NOINLINE _Noreturn void check_and_exit(void)
{
    check_here();
    _exit(0);
}

/* The return address lies past the end of this function. */
static NOINLINE _Noreturn void call_that_never_returns(void)
{
    check_and_exit();
}

static volatile int levels_left;

static void nest(int number, UNUSED siginfo_t *info, void *context)
{
    static void *interrupted[8];
    interrupted[levels_left] = context_ip(context);
    if (levels_left-- > 0) {
        on_signal(number + 1, nest);
        raise(number + 1);
        return;
    }
    struct trace trace;
    TAKE_TRACE(&trace);
    int crossed = 0;
    for (int i = 0; i < chain_in(&trace); i++)
        crossed += trace.frames[i] == interrupted[crossed];
    CHECK_TRACE(&trace, crossed == 4);
}

static void nested_signals(void)
{
    on_signal(SIGRTMIN, nest);
    for (int i = 0; i < 2; i++) {
        levels_left = 3;
        raise(SIGRTMIN);
    }
}

static void changing_signal_stacks(void)
{
    for (int i = 0; i < 4; i++) {
        use_signal_stack((64 << 10) << i);
        nested_signals();
    }
}

static void signal_stack_on_thread(void)
{
    join_thread(start_thread(changing_signal_stacks));
}

/* The handler's frames are then above those that it interrupted. */
static void signal_stack_inside_stack(void)
{
    char memory[128 << 10];
    REQUIRE(sigaltstack(&(stack_t){ .ss_sp = memory, .ss_size = sizeof memory }, NULL) == 0);
    nested_signals();
}

static void check_without_siginfo(UNUSED int number)
{
    check_here();
}

/* Some processors have another signal frame for such a handler. */
static void plain_handler(void)
{
    signal(SIGUSR1, check_without_siginfo);
    raise(SIGUSR1);
}

static volatile int samples;

static void count_sample(void *context)
{
    check_sampled(context);
    samples++;
}

/* Most samples land in the vDSO, and some in the PLT. */
static void inside_vdso(void)
{
    struct timespec time;
    start_sampling(count_sample);
    while (samples < 500)
        clock_gettime(CLOCK_MONOTONIC, &time);
    stop_sampling();
}

MAIN(CASE(first_and_second_trace), CASE(on_threads), CASE(deep), CASE(small_buffer),
     CASE(unusual_frames), CASE(through_libc), CASE(call_that_never_returns), CASE(nested_signals),
     CASE(changing_signal_stacks), CASE(signal_stack_on_thread), CASE(signal_stack_inside_stack),
     CASE(plain_handler), CASE(inside_vdso))
