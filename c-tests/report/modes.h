/* Programs whose end is the point run one mode, by its name, in their own process. */
#include "support.h"

#include <stdio.h>

#define MODES(...)                                              \
    int main(int argc, char **argv)                             \
    {                                                           \
        static const struct test_case modes[] = { __VA_ARGS__ };\
        for (size_t at = 0; at < COUNT(modes); at++)            \
            if (argc > 1 && !strcmp(argv[1], modes[at].name)) { \
                modes[at].run();                                \
                puts("finished");                               \
                return 0;                                       \
            }                                                   \
        return 99;                                              \
    }

static int *volatile wild = (int *)0x1000;

UNUSED NOINLINE static void fault(void)
{
    *wild = 1; /* the fault */
}

static volatile int deepest = -1;

UNUSED NOINLINE static int recurse(int depth)
{
    volatile char pad[32];
    pad[0] = 1;
    return depth == deepest ? 0 : recurse(depth + 1) + pad[0];
}
