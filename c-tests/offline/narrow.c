/* Built for i386, whose system calls go through the vDSO. */
#include <time.h>
#include <unistd.h>

static __attribute__((noinline)) void calls_the_kernel(void)
{
    while (clock() < CLOCKS_PER_SEC / 2)
        for (int i = 0; i < 1000; i++)
            getppid();
}

int main(void)
{
    calls_the_kernel();
    return 0;
}
