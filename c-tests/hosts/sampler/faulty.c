/* Spoils the library's traces, so that the judge has something to find. */
#include <dlfcn.h>

static int (*real_backtrace)(void **frames, int capacity);

__attribute__((constructor)) static void find_library(void)
{
    real_backtrace = dlsym(RTLD_NEXT, "unw_backtrace");
}

int unw_backtrace(void **frames, int capacity)
{
    int count = real_backtrace ? real_backtrace(frames, capacity - 1) : 0;
#ifdef CUT
    return count > 2 ? count - 2 : 0;
#else
    frames[count] = &real_backtrace;
    return count + 1;
#endif
}
