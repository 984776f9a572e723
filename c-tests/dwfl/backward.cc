/* Prints its stack with backward-cpp. With an argument, a frame of it has no table. */
#define BACKWARD_HAS_DW 1
#include <backward.hpp>

#include "untabled.h"

static __attribute__((noipa)) void print()
{
    backward::StackTrace trace;
    backward::Printer printer;
    trace.load_here();
    printer.print(trace, stdout);
}

static __attribute__((noipa)) void beyond_untabled()
{
    untabled(print);
    __asm__ volatile("");
}

int main(int argc, char **)
{
    (argc > 1 ? beyond_untabled : print)();
    __asm__ volatile("");
}
