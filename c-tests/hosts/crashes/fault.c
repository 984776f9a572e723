/* The fault that each host is led into. */
static int *volatile wild = (int *)0x1000;

__attribute__((noinline)) void faulting_function(void)
{
    *wild = 1;
}
