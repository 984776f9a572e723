/* usage: core_stacks CORE
 * Prints each thread's addresses. */
#include <libunwind-coredump.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    unw_addr_space_t space = unw_create_addr_space(&_UCD_accessors, 0);
    struct UCD_info *core = _UCD_create(argv[argc - 1]);
    for (int thread = 0; core && thread < _UCD_get_num_threads(core); thread++) {
        unw_cursor_t cursor;
        unw_word_t ip;
        _UCD_select_thread(core, thread);
        printf("Thread %d,\n", _UCD_get_pid(core));
        int more = unw_init_remote(&cursor, space, core) == 0;
        for (; more > 0 && unw_get_reg(&cursor, UNW_REG_IP, &ip) == 0; more = unw_step(&cursor))
            printf("%#lx\n", (unsigned long)ip);
    }
    return !core;
}
