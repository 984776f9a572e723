/* Apart from the rest, because a static program cannot link dlopen without a warning. */
#include "support.h"

#include <dlfcn.h>

void announce_libraries(void)
{
#if !defined __GLIBC__ || __GLIBC_MINOR__ < 35
    void (*refresh)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, "outwards_refresh_modules");
    if (refresh)
        refresh();
#endif
}

void *load_symbol(const char *path, const char *name, void **handle_or_null)
{
    void *handle = dlopen(path, RTLD_NOW);
    void *address = handle ? dlsym(handle, name) : NULL;
    if (!address)
        say("%s", dlerror());
    REQUIRE(address);
    announce_libraries();
    if (handle_or_null)
        *handle_or_null = handle;
    return address;
}
