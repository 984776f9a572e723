/* A workload that loads and unloads a system library, whose start-up code has no tables. */
#include <dlfcn.h>
#include <stdlib.h>

static const char name[] = "libm.so.6";

__attribute__((constructor)) static void must_not_be_loaded(void)
{
    if (dlopen(name, RTLD_LAZY | RTLD_NOLOAD))
        abort();
}

void workload(void)
{
    void *library = dlopen(name, RTLD_NOW);
    if (!library || dlclose(library) != 0)
        abort();
}
