/* Rust's std names two functions that only a panic would call. The shared library's link redirects
 * them here, so that it needs nothing but the C library: loading the system's libgcc_s early would
 * displace a newer one that a plugin brings. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

/* Panics abort, so no landing pad runs. */
void __wrap__Unwind_Resume(void *exception)
{
    (void)exception;
    abort();
}

#ifdef __arm__
/* Tables name these only so that they get linked. An unwinder that follows the tables has its own. */
void __aeabi_unwind_cpp_pr0(void) __attribute__((alias("never_called")));
void __aeabi_unwind_cpp_pr1(void) __attribute__((alias("never_called")));
/* Only std's personality routine calls this. */
void __gnu_unwind_frame(void) __attribute__((alias("never_called")));

static void never_called(void)
{
    abort();
}
#endif

void *__wrap___tls_get_addr(void *index)
{
    void *(*real)(void *) = (void *(*)(void *))dlsym(RTLD_DEFAULT, "__tls_get_addr");
    return real(index);
}
