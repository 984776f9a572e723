/* A program written for libunwind: prints the name of its own function, and who gave it. */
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
    /* libunwind itself knows only the negative code. */
    int is_ours = unw_strerror(UNW_ENOINFO) == unw_strerror(-UNW_ENOINFO);
    printf("%s on %s\n", name, is_ours ? "outwards" : "libunwind");
    return 0;
}
