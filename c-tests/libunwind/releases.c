/* Clients that were built with the tables of accessors of libunwind 1.6 and 1.8. */
#include <dlfcn.h>
#include <stdio.h>

#include "walk.h"

typedef int get_name(unw_addr_space_t, unw_word_t, char *, size_t, unw_word_t *, void *);

struct accessors_1_8 {
    unw_accessors_t common;
    get_name *get_elf_filename;
    void *get_proc_ip_range, *ptrauth_insn_mask;
};

#define NAMER(function, text)                                                                          \
    NOINLINE static int function(UNUSED unw_addr_space_t space, UNUSED unw_word_t ip, char *name,      \
                                 size_t size, UNUSED unw_word_t *offset, UNUSED void *argument)        \
    {                                                                                                  \
        return snprintf(name, size, text), 0;                                                          \
    }
NAMER(name_function, "function")
NAMER(name_file, "file")
NAMER(name_another_file, "another")

static void check_file(unw_addr_space_t space, int code, const char *expected)
{
    char path[4096];
    CHECK_EQ(unw_get_elf_filename_by_ip(space, (unw_word_t)RETURN_ADDRESS(), path, sizeof path, NULL, NULL), code);
    CHECK(strstr(path, expected));
}

static void the_longer_table_is_kept_and_used(void)
{
    struct accessors_1_8 given = { .common.get_proc_name = name_function, name_file, name_file, name_file };
    unw_addr_space_t space = unw_create_addr_space(&given.common, 0);
    struct accessors_1_8 *kept = (void *)unw_get_accessors(space);
    CHECK(!memcmp(kept, &given, sizeof given));
    check_file(space, 0, "file");
    kept->get_proc_ip_range = kept->ptrauth_insn_mask = kept->get_elf_filename = name_another_file;
    check_file(space, 0, "another");
    unw_flush_cache(space, 0, 0);
    unw_destroy_addr_space(space);
}

static void our_tables_are_long_enough(void)
{
    struct accessors_1_8 *local = (void *)unw_get_accessors(unw_local_addr_space);
    CHECK(local->get_elf_filename && !local->get_proc_ip_range && !local->ptrauth_insn_mask);
    check_file(unw_local_addr_space, 0, "releases");
    local->get_proc_ip_range = local->ptrauth_insn_mask = local->get_elf_filename = name_file;
    check_file(unw_local_addr_space, 0, "file");
    CURSOR_HERE;
    check_whole(walk_from(cursor));

    struct accessors_1_8 *traced = dlsym(RTLD_DEFAULT, "_UPT_accessors");
    CHECK_PTR(traced->get_elf_filename, dlsym(RTLD_DEFAULT, "_UPT_get_elf_filename"));
    CHECK_PTR(traced->get_proc_ip_range, NULL);
}

static void nothing_after_the_shorter_table_is_called(void)
{
    size_t page = sysconf(_SC_PAGESIZE);
    unw_accessors_t *at_the_edge = (unw_accessors_t *)(map_guarded(page) + page) - 1;
    at_the_edge->get_proc_name = name_function;
    check_file(unw_create_addr_space(at_the_edge, 0), -UNW_ENOINFO, "");

    void *leftovers[] = { (void *)-1, &page, RETURN_ADDRESS(), name_function };
    for (size_t at = 0; at < COUNT(leftovers); at++) {
        struct accessors_1_8 given = { .common.get_proc_name = name_function, leftovers[at], NULL, NULL };
        check_file(unw_create_addr_space(&given.common, 0), -UNW_ENOINFO, "");
    }
}

MAIN(CASE(the_longer_table_is_kept_and_used), CASE(our_tables_are_long_enough),
     CASE(nothing_after_the_shorter_table_is_called))
