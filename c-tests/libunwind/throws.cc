// Linked with the system's -lunwind, whose exceptions run on the cursors of a preloaded library.
#include <stdexcept>

#include "support.h"

static int destroyed;
struct Guard { ~Guard() { destroyed++; } };

static NOINLINE void thrower(int depth)
{
    Guard guard;
    if (depth == 0)
        throw std::runtime_error("thrown");
    thrower(depth - 1);
    destroyed += 1000;
}

static void runs_destructors_and_keeps_registers(void)
{
    static volatile long seed = 10;
    for (int depth = 0; depth < 20; depth++) {
        long a = seed + 1, b = seed + 2, c = seed + 3, d = seed + 4;
        destroyed = 0;
        try {
            thrower(depth);
        } catch (const std::logic_error &) {
            CHECK(false);
        } catch (const std::exception &error) {
            CHECK_STR(error.what(), "thrown");
        }
        CHECK_EQ(destroyed, depth + 1);
        CHECK(a == 11 && b == 12 && c == 13 && d == 14);
    }
}

static void rethrows(void)
{
    try {
        try {
            thrower(2);
        } catch (...) {
            Guard guard;
            throw;
        }
    } catch (const std::runtime_error &) {
        CHECK_EQ(destroyed, 4);
    }
}

static NOINLINE void takes_many(long, long, long, long, long, long, long, long, long, long depth)
{
    thrower(depth);
}

static NOINLINE void *stack_pointer(void)
{
    return __builtin_frame_address(0);
}

static void pops_arguments(void)
{
    void *before = stack_pointer();
    for (int round = 0; round < 5; round++) {
        try {
            takes_many(1, 2, 3, 4, 5, 6, 7, 8, 9, round);
        } catch (...) {
        }
        CHECK_PTR(stack_pointer(), before);
    }
}

static void throws_out_of_a_handler(void)
{
    on_signal(SIGUSR1, [](int, siginfo_t *, void *) { thrower(0); });
    int (*volatile send)(int) = raise;
    try {
        Guard guard;
        send(SIGUSR1);
    } catch (...) {
    }
    CHECK_EQ(destroyed, 2);
}

MAIN(CASE(runs_destructors_and_keeps_registers), CASE(rethrows), CASE(pops_arguments),
     CASE(throws_out_of_a_handler))
