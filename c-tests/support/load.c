/* Apart from the rest, because a static program cannot link dlopen without a warning. */
#include "support.h"

#include <dlfcn.h>

void *load_symbol(const char *path, const char *name, void **handle_or_null)
{
    void *handle = dlopen(path, RTLD_NOW);
    void *address = handle ? dlsym(handle, name) : NULL;
    if (!address)
        say("%s", dlerror());
    REQUIRE(address);
    if (handle_or_null)
        *handle_or_null = handle;
    return address;
}
