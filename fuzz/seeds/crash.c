/* With functions.c: a program without the C library that crashes a few calls deep. */
long chooses(int which);

/* arm's tables name these. */
void __aeabi_unwind_cpp_pr0(void) {}
void __aeabi_unwind_cpp_pr1(void) {}

void _start(void)
{
    chooses(1);
    __builtin_trap();
}
