/* A program written for libunwind: prints the name of its own function, and who gave it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libunwind.h>
#include <stdio.h>

int main(void)
{
    unw_context_t context;
    unw_cursor_t cursor;
    unw_word_t offset;
    char name[64];
    if (unw_getcontext(&context) != 0 || unw_init_local(&cursor, &context) != 0 ||
        unw_get_proc_name(&cursor, name, sizeof name, &offset) != 0)
        return 1;
    printf("%s on %s\n", name, dlsym(RTLD_DEFAULT, "outwards_trace") ? "outwards" : "libunwind");
    return 0;
}
