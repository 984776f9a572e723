/* A program written for libdw: prints the file whose dwfl_begin it gets. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elfutils/libdwfl.h>
#include <stdio.h>
#include <string.h>

int main(void)
{
    static const Dwfl_Callbacks callbacks = { .find_elf = dwfl_linux_proc_find_elf };
    Dl_info definer;
    Dwfl *session = dwfl_begin(&callbacks);
    if (!session || !dladdr(dlsym(RTLD_DEFAULT, "dwfl_begin"), &definer))
        return 1;
    dwfl_end(session);
    puts(strrchr(definer.dli_fname, '/') + 1);
    return 0;
}
