/* Makes a program look set-uid to its libraries, which takes no privilege. */
#include <dlfcn.h>
#include <sys/auxv.h>

unsigned long getauxval(unsigned long type)
{
    static __typeof__(getauxval) *real;
    if (!real)
        real = dlsym(RTLD_NEXT, "getauxval");
    return type == AT_SECURE ? 1 : real(type);
}
