/* Stands in for probe.c and the library: a scenario dumps core where it would print a trace. */
#include <stdlib.h>

long print_trace(long result)
{
    return result + *(volatile long *)(result & 8);
}

void call_back(void (*function)(void))
{
    function();
    __asm__ volatile("");
}

#define UNUSED(name) void name(void) { abort(); }
UNUSED(print_damaged_traces) UNUSED(print_trace_later) UNUSED(print_chunks) UNUSED(fault) UNUSED(quit)
UNUSED(start_samples) UNUSED(needs_samples) UNUSED(print_samples) UNUSED(outwards_report_on_signal)
