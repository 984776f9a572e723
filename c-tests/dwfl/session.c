/* A client that was compiled against elfutils' header, and linked to our library alone. */
#include "support.h"

#include <dlfcn.h>
#include <elfutils/libdwfl.h>
#include <elfutils/version.h>
#include <errno.h>
#include <stdio.h>
#include <sys/wait.h>
#include <ucontext.h>

#if !_ELFUTILS_PREREQ(0, 192)
int dwfl_frame_unwound_source(Dwfl_Frame *frame);
const char *dwfl_unwound_source_str(int source);
#endif

static char *no_path;
static const Dwfl_Callbacks finders = {
    .find_elf = dwfl_linux_proc_find_elf,
    .find_debuginfo = dwfl_standard_find_debuginfo,
    .debuginfo_path = &no_path,
};

static Dwfl *begin(pid_t pid)
{
    Dwfl *dwfl = dwfl_begin(&finders);
    /* elfutils' own session starts with its callbacks. */
    CHECK(dwfl && *(void **)dwfl != &finders);
    CHECK_EQ(dwfl_linux_proc_report(dwfl, pid), 0);
    CHECK_EQ(dwfl_report_end(dwfl, NULL, NULL), 0);
    return dwfl;
}

static const char *name_at(Dwfl *dwfl, void *address)
{
    return dwfl_module_addrname(dwfl_addrmodule(dwfl, (uintptr_t)address), (uintptr_t)address);
}

static void check_error(const char *part)
{
    const char *message = dwfl_errmsg(0);
    if (!message || !strstr(message, part))
        CHECK_STR(message, part);
    CHECK_EQ(dwfl_errno(), 0);
}

/* ---- The client's own thread ---- */

static struct {
    ucontext_t context;
    int reads_left, stop_at, count, detached_threads, detached;
    bool has_no_registers;
    void *frames[64];
} client = { .reads_left = 1000 };

static pid_t next_thread(Dwfl *dwfl, void *argument, void **thread)
{
    bool is_first = !*thread;
    *thread = argument;
    return is_first ? dwfl_pid(dwfl) : 0;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, UNUSED void *argument)
{
    CHECK_STR(name_at(dwfl, chain_address(0)), "chain_middle");
    *word = *(Dwarf_Word *)address;
    return client.reads_left-- > 0;
}

static bool give_registers(Dwfl_Thread *thread, void *argument)
{
    const Dwarf_Word *saved = (Dwarf_Word *)client.context.uc_mcontext.gregs;
    CHECK_PTR(argument, &client);
    CHECK_EQ(dwfl_thread_tid(thread), dwfl_pid(dwfl_thread_dwfl(thread)));
    CHECK(!dwfl_thread_state_registers(thread, 17, 1, saved));
    check_error("no such register");
    /* No bit of a return address is a signature. */
    CHECK(dwfl_thread_state_registers(thread, -2, 1, &(Dwarf_Word){ 0 }));
    CHECK(dwfl_thread_state_registers(thread, -1, 2, saved));
    CHECK(!dwfl_thread_state_registers(thread, -3, 1, saved));
    check_error("no such register");
    dwfl_thread_state_register_pc(thread, saved[REG_RIP]);
    return !client.has_no_registers && dwfl_thread_state_registers(thread, 6, 1, saved + REG_RBP) &&
           dwfl_thread_state_registers(thread, 7, 1, saved + REG_RSP);
}

static void detach_thread(UNUSED Dwfl_Thread *thread, UNUSED void *argument)
{
    client.detached_threads++;
}

static void detach(UNUSED Dwfl *dwfl, UNUSED void *argument)
{
    client.detached++;
}

static const Dwfl_Thread_Callbacks callbacks = {
    next_thread, NULL, read_word, give_registers, detach, detach_thread,
};

static int record(Dwfl_Frame *frame, UNUSED void *argument)
{
    Dwarf_Addr address;
    CHECK(dwfl_frame_pc(frame, &address, NULL));
    CHECK(dwfl_frame_thread(frame));
    CHECK_STR(dwfl_unwound_source_str(dwfl_frame_unwound_source(frame)),
              client.count ? "eh_frame" : "initial");
    client.frames[client.count++] = (void *)address;
    return client.count == client.stop_at ? 7 : DWARF_CB_OK;
}

static NOINLINE int walk(Dwfl *dwfl, pid_t thread)
{
    client.count = 0;
    getcontext(&client.context);
    return dwfl_getthread_frames(dwfl, thread, record, NULL);
}

static void own_callbacks(void)
{
    Dwfl *dwfl = begin(getpid());
    CHECK(dwfl_attach_state(dwfl, NULL, 42, &callbacks, &client));
    CHECK(!dwfl_attach_state(dwfl, NULL, 43, &callbacks, &client));
    check_error("already");
    CHECK_EQ(walk(dwfl, 42), 0);
    CHECK(find_chain(client.frames, client.count) > 0);
    CHECK_STR(name_at(dwfl, client.frames[0]), "walk");

    client.stop_at = 2;
    CHECK_EQ(walk(dwfl, 42), 7);
    client.stop_at = 0;
    client.reads_left = 2;
    CHECK_EQ(walk(dwfl, 42), -1);
    CHECK(client.count >= 2 && client.count <= 3);
    check_error("could not be read");
    CHECK_EQ(client.detached_threads, 3);

    client.has_no_registers = true;
    CHECK_EQ(walk(dwfl, 42), -1);
    check_error("callback");
    CHECK_EQ(walk(dwfl, 41), -1);
    check_error(strerror(ESRCH));
    CHECK_EQ(client.detached_threads, 3);
    dwfl_end(dwfl);
    CHECK_EQ(client.detached, 1);
}

/* ---- Reports ---- */

static int note_name(UNUSED Dwfl_Module *module, UNUSED void **data, const char *name,
                     UNUSED Dwarf_Addr start, void *found)
{
    *(int *)found += !!strstr(name, "/plugin.so");
    return DWARF_CB_OK;
}

static int note_removal(Dwfl_Module *module, void *data, const char *name, Dwarf_Addr start,
                        void *found)
{
    return note_name(module, data, name, start, found);
}

static int stop_at_each(UNUSED Dwfl_Module *module, UNUSED void **data, UNUSED const char *name,
                        Dwarf_Addr start, void *last)
{
    CHECK(start > *(Dwarf_Addr *)last);
    *(Dwarf_Addr *)last = start;
    return DWARF_CB_ABORT;
}

static void reported_again(void)
{
    void *plugin, **data;
    Dwfl *dwfl = begin(getpid());
    Dwfl_Module *program = dwfl_addrmodule(dwfl, (uintptr_t)begin);
    dwfl_module_info(program, &data, NULL, NULL, NULL, NULL, NULL, NULL);
    *data = &client;

    /* GStreamer reports before each trace, and neither begins nor ends the report. */
    void *function = load_symbol("./plugin.so", "in_plugin", &plugin);
    CHECK(!name_at(dwfl, function));
    CHECK_EQ(dwfl_linux_proc_report(dwfl, getpid()), 0);
    CHECK_STR(name_at(dwfl, function), "in_plugin");

    int found = 0, stops = 0;
    Dwarf_Addr last = 0;
    CHECK_EQ(dwfl_getmodules(dwfl, note_name, &found, 0), 0);
    CHECK_EQ(found, 1);
    for (ptrdiff_t next = 0; (next = dwfl_getmodules(dwfl, stop_at_each, &last, next)) > 0;)
        stops++;
    CHECK(stops > 4);

    dlclose(plugin);
    dwfl_report_begin(dwfl);
    CHECK_EQ(dwfl_linux_proc_report(dwfl, getpid()), 0);
    CHECK_EQ(dwfl_report_end(dwfl, note_removal, &found), 0);
    CHECK_EQ(found, 2);
    CHECK_PTR(dwfl_addrmodule(dwfl, (uintptr_t)begin), program);
    CHECK_PTR(*data, &client);
    dwfl_end(dwfl);
}

static void files(void)
{
    const char *main_file;
    char *opened = NULL;
    Dwfl_Module *program = dwfl_addrmodule(begin(getpid()), (uintptr_t)begin);
    const char *name = dwfl_module_info(program, NULL, NULL, NULL, NULL, NULL, &main_file, NULL);
    CHECK_STR(name, realpath("/proc/self/exe", NULL));
    CHECK_STR(main_file, name);
    CHECK(dwfl_linux_proc_find_elf(program, NULL, name, 0, &opened, NULL) >= 0);
    CHECK_STR(opened, name);
    free(opened);
    CHECK(dwfl_build_id_find_elf(program, NULL, name, 0, &opened, NULL) >= 0);
    CHECK_STR(opened, name);
    free(opened);
}

/* ---- Errors ---- */

static void check_no_error(void)
{
    CHECK_EQ(dwfl_errno(), 0);
    CHECK(!dwfl_errmsg(0));
    CHECK(dwfl_errmsg(-1));
}

static void errors_belong_to_a_thread(void)
{
    Dwfl *dwfl = begin(getpid());
    CHECK_EQ(dwfl_pid(dwfl), -1);
    join_thread(start_thread(check_no_error));
    int code = dwfl_errno();
    check_no_error();
    CHECK(strstr(dwfl_errmsg(code), "not attached"));
    CHECK(dwfl_errmsg(INT32_MAX) && dwfl_errmsg(-2) && dwfl_errmsg(0x1000fff));

    CHECK(!dwfl_module_getsrc(dwfl_addrmodule(dwfl, (uintptr_t)begin), 1));
    check_error("no source line");
    CHECK(!dwfl_addrmodule(dwfl, 1) && !dwfl_getsrc(dwfl, 1) && !name_at(dwfl, NULL));
    CHECK(!dwfl_lineinfo(NULL, NULL, NULL, NULL, NULL, NULL));
    CHECK(!dwfl_module_info(NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    CHECK_EQ(dwfl_linux_proc_report(NULL, getpid()), -1);
    dwfl_end(NULL);
}

static void a_process_that_has_ended(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(alarm(120) + pause());
    Dwfl *dwfl = begin(child), *late = dwfl_begin(&finders);
    CHECK_EQ(dwfl_linux_proc_attach(dwfl, child, false), 0);
    CHECK_EQ(dwfl_pid(dwfl), child);
    REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);

    CHECK_EQ(dwfl_getthread_frames(dwfl, child, record, NULL), -1);
    check_error(strerror(ESRCH));
    CHECK_STR(name_at(dwfl, chain_address(0)), "chain_middle");
    CHECK_EQ(dwfl_linux_proc_report(late, child), ENOENT);
    CHECK(!dwfl_attach_state(late, NULL, child, &callbacks, &client));
    check_error("no reported module");
    CHECK_EQ(dwfl_linux_proc_attach(late, child, false), ENOENT);
    CHECK_EQ(dwfl_pid(late), -1);
    check_error(strerror(ENOENT));
}

MAIN(CASE(own_callbacks), CASE(reported_again), CASE(files), CASE(errors_belong_to_a_thread),
     CASE(a_process_that_has_ended))
