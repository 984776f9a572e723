/* Work for a profiler. With an argument, it runs beneath a frame without a table. */
#include "support.h"
#include "untabled.h"

#include <time.h>

static NOINLINE void spin(void)
{
    while (clock() < CLOCKS_PER_SEC / 4)
        for (volatile int i = 0; i < 100000; i++) {}
}

static NOINLINE void beyond_untabled(void)
{
    untabled(spin);
    __asm__ volatile("");
}

int main(int argc, UNUSED char **argv)
{
    (argc > 1 ? beyond_untabled : spin)();
    __asm__ volatile("");
}
