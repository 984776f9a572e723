/* Takes a trace from inside the C library's qsort, and prints it with functions, files and lines. */
#include <outwards/libdw.h>
#include <stdio.h>
#include <stdlib.h>

static void print_trace(void)
{
    LibdwSession *session = libdwPoolTake();
    Backtrace *trace = libdwGetBacktrace(session);
    libdwPrintBacktrace(session, stdout, trace);
    backtraceFree(trace);
    libdwPoolRelease(session);
}

static int compare(const void *left, const void *right)
{
    print_trace();
    return *(const int *)left - *(const int *)right;
}

int main(void)
{
    int numbers[] = { 2, 1 };
    qsort(numbers, 2, sizeof *numbers, compare);
    return 0;
}
