/* A workload with each shape of frame and of control flow that compilers produce. */
#include "support.h"

#include <alloca.h>
#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

static volatile long sink;
static volatile int never, some = 5, pages = 3;

static NOINLINE long touch(volatile char *bytes)
{
    return bytes[0] = 1;
}

static NOINLINE long leaf(long a, long b)
{
    return a * 3 + b;
}

static NOINLINE long recursive(long a, long b, int depth)
{
    if (depth == 0)
        return a - b;
    long first = recursive(b + sink, a, depth - 1);
    long second = recursive(first, a ^ b, depth - 1);
    return first * b + second * a + depth;
}

static NOINLINE long variable_frames(int count)
{
    long total = touch(alloca(pages * 4096 + count));
    for (int i = 1; i < count; i++) {
        char bytes[i * 16];
        total += touch(bytes) * i;
    }
    return total;
}

static NOINLINE long large_frame(void)
{
    char bytes[50000];
    return touch(bytes) + touch(bytes + 30000);
}

static NOINLINE long realigned(long a)
{
    _Alignas(128) char bytes[128];
    return touch(bytes) + a;
}

static NOINLINE long realigned_and_variable(long a, long b, long c, long d, long e, long f, long g)
{
    _Alignas(64) char bytes[64];
    return touch(bytes) + touch(alloca(some)) * a + b * c + d * e + f * g;
}

struct wide {
    long fields[9];
};

static NOINLINE struct wide by_value(struct wide wide)
{
    wide.fields[some] += leaf(wide.fields[0], 1);
    return wide;
}

static NOINLINE long variadic(int count, ...)
{
    va_list arguments;
    va_start(arguments, count);
    long total = 0;
    while (count-- > 0)
        total += va_arg(arguments, long);
    va_end(arguments);
    return total;
}

/* The only return lies behind a jump table. */
static NOINLINE long switch_loop(const unsigned char *program)
{
    for (long value = 0;;) {
        switch (*program++) {
        case 0: value += leaf(value, 1); break;
        case 1: value ^= sink; break;
        case 2: value = leaf(2, value) * 7; break;
        case 3: sink = value; break;
        case 4: value -= some; break;
        case 5: value <<= 1; break;
        case 6: return value;
        default: __builtin_unreachable();
        }
    }
}

static NOINLINE long threaded_code(const unsigned char *program)
{
    static const void *const handlers[] = { &&add, &&call, &&store, &&add, &&call, &&store, &&end };
    long value = 0;
    goto *handlers[*program++];
add:
    value += some;
    goto *handlers[*program++];
call:
    value += leaf(value, 2);
    goto *handlers[*program++];
store:
    sink = value;
    goto *handlers[*program++];
end:
    return value;
}

static NOINLINE long switch_of_tail_calls(int which, long a)
{
    switch (which) {
    case 0: return leaf(a, 1);
    case 1: return realigned(a);
    case 2: return a + 5;
    case 3: return large_frame();
    case 4: return leaf(a, a) + 1;
    default: return 0;
    }
}

static long (*volatile pointer)(long, long) = leaf;

static NOINLINE long tail_call_through_pointer(long (*function)(long, long), long a)
{
    return function(a, 4);
}

static NOINLINE long tail_call_after_epilogue(long (*function)(long, long), long a)
{
    if (a == 0)
        return 0;
    return function(leaf(a, a), a);
}

static NOINLINE __attribute__((noreturn)) void give_up(const char *why)
{
    fputs(why, stderr);
    exit(1);
}

/* The shortest paths lead through calls that do not return. */
static NOINLINE long with_fatal_paths(long a)
{
    char bytes[40];
    if (never)
        abort();
    a += touch(bytes);
    assert(!never);
    a += leaf(a, 2);
    if (never)
        give_up("never");
    return leaf(a, 3) + leaf(a, 4) + a;
}

static NOINLINE long with_other_fatal_paths(long a)
{
    if (never)
        abort();
    if (a > some)
        a += leaf(a, 1);
    if (never)
        __builtin_trap();
    return a + leaf(a, 2);
}

static int compare(const void *left, const void *right)
{
    return (int)leaf(*(const int *)left, -3 * *(const int *)right);
}

static NOINLINE long through_libc(void)
{
    int numbers[] = { 4, 1, 3, some };
    char text[64];
    qsort(numbers, COUNT(numbers), sizeof *numbers, compare);
    return snprintf(text, sizeof text, "%d", numbers[0]) + getppid();
}

void workload(void)
{
    static const unsigned char program[] = { 0, 1, 2, 3, 4, 5, 2, 0, 6 };
    /* The first pass binds the PLT and finds each rule; the second meets them cached. */
    for (int pass = 0; pass < 2; pass++) {
        sink = recursive(1, 2, some - 1);
        sink = variable_frames(some);
        sink = realigned_and_variable(sink, some, sink, some, sink, some, sink);
        sink = by_value((struct wide){ { 1, 2, 3 } }).fields[5];
        sink = variadic(8, 1L, 2L, 3L, 4L, 5L, 6L, 7L, 8L);
        sink = switch_loop(program) + threaded_code(program);
        for (int which = 0; which <= some; which++)
            sink = switch_of_tail_calls(which, which);
        sink = tail_call_through_pointer(pointer, 1) + tail_call_after_epilogue(pointer, some);
        sink = with_fatal_paths(some) + with_other_fatal_paths(some + 1);
        sink = through_libc();
        sink = 0;
    }
}
