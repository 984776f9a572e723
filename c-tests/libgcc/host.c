/* A C program, so unwinders arrive late. Each argument is a plugin to switch to, "global" to put
 * that in the global scope, "close", "displace" to keep the next libgcc from the last one's place,
 * or a scenario of unwinds.cc. */
#include "support.h"

#include <dlfcn.h>
#include <sys/mman.h>

int main(UNUSED int argc, char **argv)
{
    int (*run_scenario)(const char *) = NULL;
    const char *path = NULL;
    void *plugin = NULL;
    Dl_info unwinder = { 0 };
#ifndef __arm__ /* There the program's own tables name a function of libgcc. */
    CHECK(!dlopen("libgcc_s.so.1", RTLD_NOLOAD | RTLD_LAZY));
#endif
    while (*++argv) {
        if (strchr(*argv, '/'))
            run_scenario = load_symbol(path = *argv, "run_scenario", &plugin);
        else if (strcmp(*argv, "global") == 0)
            REQUIRE(dlopen(path, RTLD_NOW | RTLD_GLOBAL));
        else if (strcmp(*argv, "close") == 0)
            REQUIRE(dladdr(dlsym(plugin, "_Unwind_Resume"), &unwinder) && dlclose(plugin) == 0);
        else if (strcmp(*argv, "displace") == 0)
            REQUIRE(mmap(unwinder.dli_fbase, 1 << 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
        else
            CHECK_EQ(run_scenario(*argv), 0);
        CHECK(!dlerror());
    }
}
