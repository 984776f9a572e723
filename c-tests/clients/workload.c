/* usage: workload syscall|malloc|spin
 * Does that beneath three named functions, and prints their return addresses, innermost first. */
#include <stdio.h>
#include <time.h>

#include "support.h"

static void *returns[3];
static void *volatile block;

NOINLINE void innermost(const char *work)
{
    returns[0] = RETURN_ADDRESS();
    if (!strcmp(work, "spin"))
        while (clock() < CLOCKS_PER_SEC / 4)
            for (volatile int i = 0; i < 1000000; i++)
                continue;
    for (int i = 0; i < 100; i++) {
        if (!strcmp(work, "syscall"))
            getppid();
        if (!strcmp(work, "malloc"))
            block = malloc(1000);
    }
}

NOINLINE void middle(const char *work)
{
    volatile char padding[900] = { 0 };
    returns[1] = RETURN_ADDRESS();
    innermost(work + padding[0]);
}

NOINLINE void outermost(const char *work)
{
    returns[2] = RETURN_ADDRESS();
    middle(work);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    outermost(argv[1]);
    printf("%p %p %p\n", returns[0], returns[1], returns[2]);
    return 0;
}
