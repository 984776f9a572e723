/* Counts each thread's calls of `syscall`, through which the library reaches the kernel. Only one
 * file of a program may include this. */
#include "support.h"

#include <dlfcn.h>
#include <stdarg.h>

static __thread long system_calls;

long syscall(long number, ...)
{
    static long (*real)(long, ...);
    if (!real)
        real = dlsym(RTLD_NEXT, "syscall");
    long a[6];
    va_list list;
    va_start(list, number);
    for (size_t i = 0; i < COUNT(a); i++)
        a[i] = va_arg(list, long);
    va_end(list);
    system_calls++;
    return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
