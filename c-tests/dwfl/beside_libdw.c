/* With the real libdw in the process, its handles and errors pass through our functions. With
 * -DNEEDS_MORE the program imports a function that we lack. */
#include "support.h"

#include <dlfcn.h>
#include <elfutils/libdwfl.h>

static Dwfl_Callbacks finders = {
    .find_elf = dwfl_linux_proc_find_elf,
    .find_debuginfo = dwfl_standard_find_debuginfo,
};

static void check_elfutils_session(Dwfl *dwfl)
{
    Dwarf_Addr address = (uintptr_t)chain_address(0);
    /* It starts with its callbacks. */
    CHECK_PTR(*(void **)dwfl, &finders);
    CHECK_EQ(dwfl_linux_proc_report(dwfl, getpid()), 0);
    CHECK_EQ(dwfl_report_end(dwfl, NULL, NULL), 0);
    Dwfl_Module *module = dwfl_addrmodule(dwfl, address);
    CHECK_STR(dwfl_module_addrname(module, address), "chain_middle");
    CHECK(strstr(dwfl_lineinfo(dwfl_getsrc(dwfl, address), NULL, NULL, NULL, NULL, NULL), "chain.c"));
#ifdef NEEDS_MORE
    CHECK(dwfl_module_getelf(module, &address));
#endif

    const char *(*their_message)(int) = load_symbol("libdw.so.1", "dwfl_errmsg", NULL);
    CHECK_EQ(dwfl_pid(dwfl), -1);
    int code = dwfl_errno();
    CHECK(code);
    CHECK_EQ(dwfl_pid(dwfl), -1);
    CHECK_STR(dwfl_errmsg(0), their_message(code));
    CHECK_EQ(dwfl_errno(), 0);
    dwfl_end(dwfl);
}

static void made_by_libdw(void)
{
    Dwfl *(*their_begin)(const Dwfl_Callbacks *) = load_symbol("libdw.so.1", "dwfl_begin", NULL);
    CHECK(their_begin != dwfl_begin);
    check_elfutils_session(their_begin(&finders));
}

static void with_a_search_path(void)
{
    static char *path = "/nowhere";
    load_symbol("libdw.so.1", "dwfl_begin", NULL);
    finders.debuginfo_path = &path;
    check_elfutils_session(dwfl_begin(&finders));
}

static void with_standard_callbacks(void)
{
#ifdef NEEDS_MORE
    check_elfutils_session(dwfl_begin(&finders));
#else
    CHECK(*(void **)dwfl_begin(&finders) != &finders);
#endif
}

MAIN(CASE(made_by_libdw), CASE(with_a_search_path), CASE(with_standard_callbacks))
