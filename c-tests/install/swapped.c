/* A C program that takes `backtrace` and `_Unwind_Resume` from libunwind, as Debian's lets it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <string.h>

static void *frames[2];

static void check(void **caller)
{
    Dl_info definer;
    if (frames[1] == *caller && dladdr(dlsym(RTLD_DEFAULT, "backtrace"), &definer))
        puts(strrchr(definer.dli_fname, '/') + 1);
}

int main(void)
{
    __attribute__((cleanup(check))) void *caller = __builtin_return_address(0);
    return backtrace(frames, 2) != 2;
}
