/* Functions with frames of several shapes. Each has one caller, and records where it returns to. */
#include "ladder.h"

#include <stdarg.h>

void *volatile rung_returns[RUNGS];
static volatile int opaque = 3;
#define RECORD(rung) (rung_returns[rung] = RETURN_ADDRESS())
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

/* A leaf, which may have no frame at all. */
static NOINLINE int rung5(int value)
{
    RECORD(5);
    return value * opaque;
}

/* Its first way out needs no frame. */
static NOINLINE int rung4(int value)
{
    if (value & 1)
        return value;
    RECORD(4);
    int a = opaque, b = opaque, c = opaque, d = opaque;
    return rung5(value) * a + b * opaque + c * opaque + d * opaque;
}

static NOINLINE double rung3(int count, ...)
{
    RECORD(3);
    va_list arguments;
    va_start(arguments, count);
    double factor = va_arg(arguments, double);
    va_end(arguments);
    return factor * rung4(count) + factor;
}

static NOINLINE int rung2(void)
{
    char large[40000];
    RECORD(2);
    KEEP(large);
    static unsigned calls;
    return rung3(calls++ % 4 == 0, 1.5) > opaque;
}

static NOINLINE int rung1(size_t size)
{
    RECORD(1);
    KEEP(__builtin_alloca(size));
    return rung2() + opaque;
}

static NOINLINE int rung0(void)
{
    RECORD(0);
    return rung1(16 * opaque) + opaque;
}

void descend_ladder(void)
{
    rung0();
}
