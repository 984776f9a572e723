/* Crashes beneath two frames that hold SVE vectors, over what earlier calls left on the stack. */
#include <arm_sve.h>

#define NOINLINE __attribute__((noipa))

NOINLINE static int litter(int depth)
{
    return depth ? litter(depth - 1) + 1 : 0;
}

NOINLINE static int crash(void *kept)
{
    return *(volatile int *)0 + !kept;
}

NOINLINE static int vectors(int depth)
{
    svint32_t kept;
    __asm__ volatile("" : : "r"(&kept) : "memory");
    return (depth ? vectors(depth - 1) : crash(&kept)) + 1;
}

NOINLINE static int outer(void)
{
    int sum = litter(100);
    return sum + vectors(1);
}

int main(void)
{
    return outer() + 1;
}
