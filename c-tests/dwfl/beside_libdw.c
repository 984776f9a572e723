/* With the real libdw in the process, every handle is its own, and the walk is ours. */
#include "api.h"
#include "untabled.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>

/* libdw's own function, which no preloaded library replaces. */
#define THEIRS(name) ((__typeof__(name) *)load_symbol("libdw.so.1", #name, NULL))

static Dwfl_Callbacks finders = {
    .find_elf = dwfl_linux_proc_find_elf,
    .find_debuginfo = dwfl_standard_find_debuginfo,
};

static Dwfl *reported(Dwfl *dwfl)
{
    CHECK_EQ(dwfl_linux_proc_report(dwfl, getpid()), 0);
    CHECK_EQ(dwfl_report_end(dwfl, NULL, NULL), 0);
    return dwfl;
}

/* ---- Sessions, modules, lines and errors ---- */

static void check_session(Dwfl *dwfl)
{
    Dwarf_Addr address = (uintptr_t)chain_address(0), bias;
    CHECK(THEIRS(dwfl_addrmodule) != dwfl_addrmodule);
    Dwfl_Module *module = dwfl_addrmodule(reported(dwfl), address);
    CHECK_PTR(THEIRS(dwfl_addrmodule)(dwfl, address), module);
    CHECK_STR(dwfl_module_addrname(module, address), "chain_middle");
    CHECK(THEIRS(dwfl_module_addrdie)(module, address, &bias));
    CHECK_PTR(dwfl_linemodule(dwfl_getsrc(dwfl, address)), module);

    CHECK_EQ(dwfl_pid(dwfl), -1);
    int code = dwfl_errno();
    CHECK(code);
    CHECK_EQ(dwfl_pid(dwfl), -1);
    CHECK_STR(dwfl_errmsg(0), THEIRS(dwfl_errmsg)(code));
    CHECK_EQ(dwfl_errno(), 0);
    dwfl_end(dwfl);
}

static void handles(void)
{
    check_session(dwfl_begin(&finders));
    check_session(THEIRS(dwfl_begin)(&finders));
}

/* libdw gives later modules the addresses of earlier ones, and we may not hear of their end. */
static void modules_come_and_go(void)
{
    const char *paths[] = { "plugin.so", "other.so" }, *names[] = { "in_plugin", "in_other" };
    for (int round = 0; round < 16; round++) {
        Dl_info info;
        char path[32];
        sprintf(path, "./%s", paths[round % 2]);
        char *function = load_symbol(path, names[round % 2], NULL);
        REQUIRE(dladdr(function, &info));
        Dwfl *dwfl = dwfl_begin(&finders);
        Dwfl_Module *module = dwfl_report_elf(dwfl, "", path, -1, 0, false);
        Dwarf_Addr address = function - (char *)info.dli_fbase, bias;
        Dwarf_Die *scopes;
        /* Enough lookups for an index to be made. */
        for (int i = 0; i < 5; i++)
            CHECK(!dwfl_module_addrname(module, 0x100 + i));
        CHECK_STR(dwfl_module_addrname(module, address), names[round % 2]);
        CHECK_EQ(dwarf_getscopes(dwfl_module_addrdie(module, address, &bias), address, &scopes), 2);
        CHECK_STR(dwarf_diename(scopes), names[round % 2]);
        free(scopes);
        (round < 8 ? dwfl_end : THEIRS(dwfl_end))(dwfl);
    }
}

static int check_same_scopes(Dwarf_Die *ours, int count, Dwarf_Die *theirs, int their_count)
{
    CHECK_EQ(count, their_count);
    for (int i = 0; i < count; i++) {
        CHECK(ours[i].addr == theirs[i].addr && ours[i].cu == theirs[i].cu);
        CHECK_EQ(dwarf_tag(ours + i), dwarf_tag(theirs + i));
    }
    return count;
}

/* Each is asked for twice, since the second answer is the remembered one. */
static void scopes(void)
{
    Dwfl *dwfl = reported(dwfl_begin(&finders));
    int found = 0;
    for (int i = 0; i < 2 * 300; i++) {
        Dwarf_Addr bias, address = (uintptr_t)(i < 300 ? (void *)check_session : (void *)vfprintf);
        address += i / 2 % 150 * 7;
        Dwarf_Die *unit = dwfl_addrdie(dwfl, address, &bias), *a = NULL, *b = NULL, *c = NULL, *d = NULL;
        int counts[] = { dwarf_getscopes(unit, address - bias, &a),
                         THEIRS(dwarf_getscopes)(unit, address - bias, &b) };
        if (check_same_scopes(a, counts[0], b, counts[1]) > 0) {
            counts[0] = dwarf_getscopes_die(a, &c);
            counts[1] = THEIRS(dwarf_getscopes_die)(b, &d);
            found += check_same_scopes(c, counts[0], d, counts[1]) > 1;
        }
        free(a), free(b), free(c), free(d);
    }
    CHECK(found > 200);
}

/* ---- Walks ---- */

static struct api client;
static struct trace {
    __typeof__(dwfl_frame_pc) *frame_pc;
    int skipped, count, result, error;
    void *frames[64];
} wanted = { .frame_pc = dwfl_frame_pc };
static bool reports_lazily;
static Dwarf_Addr end_of_copy = -1;
static int files_found;

static int find_elf(UNUSED Dwfl_Module *module, UNUSED void **data, const char *name,
                    UNUSED Dwarf_Addr start, UNUSED char **path, UNUSED Elf **elf)
{
    files_found++;
    return open(name + strlen("hidden:"), O_RDONLY);
}

/* Reports the module around an address, under a name that only find_elf understands. */
static int report_around(struct dl_phdr_info *module, UNUSED size_t size, void *address)
{
    char name[4096];
    Dwarf_Addr start = -1, end = 0;
    for (const ElfW(Phdr) *it = module->dlpi_phdr; it < module->dlpi_phdr + module->dlpi_phnum; it++)
        if (it->p_type == PT_LOAD) {
            start = end ? start : module->dlpi_addr + it->p_vaddr;
            end = module->dlpi_addr + it->p_vaddr + it->p_memsz;
        }
    snprintf(name, sizeof name, "hidden:%s", *module->dlpi_name ? module->dlpi_name : "/proc/self/exe");
    if (start <= (uintptr_t)address && (uintptr_t)address < end) {
        dwfl_report_begin_add(client.dwfl);
        CHECK(dwfl_report_module(client.dwfl, name, start, end));
        CHECK_EQ(dwfl_report_end(client.dwfl, NULL, NULL), 0);
    }
    return 0;
}

static int record(Dwfl_Frame *frame, void *argument)
{
    struct trace *trace = argument;
    Dwarf_Addr address;
    if (trace->skipped-- > 0)
        return DWARF_CB_OK;
    CHECK_EQ(THEIRS(dwfl_thread_tid)(THEIRS(dwfl_frame_thread)(frame)), ONLY_THREAD);
    CHECK(trace->frame_pc(frame, &address, NULL));
    if (reports_lazily)
        dl_iterate_phdr(report_around, (void *)address);
    trace->frames[trace->count++] = (void *)address;
    return trace->count < (int)COUNT(trace->frames) ? DWARF_CB_OK : 7;
}

static bool read_copy(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *api)
{
    /* Like GHC's runtime, it takes for granted that the memory is there. */
    return address >= client.registers[7] && address < end_of_copy &&
           read_word(dwfl, address, word, api);
}

static void attach(void)
{
    static const Dwfl_Thread_Callbacks callbacks = {
        .next_thread = next_thread,
        .memory_read = read_copy,
        .set_initial_registers = give_registers,
    };
    elf_version(EV_CURRENT);
    Elf *program = elf_begin(open("/proc/self/exe", O_RDONLY), ELF_C_READ_MMAP, NULL);
    client.thread_state_registers = dwfl_thread_state_registers;
    client.dwfl = dwfl_begin(&finders);
    if (!reports_lazily)
        reported(client.dwfl);
    CHECK(dwfl_attach_state(client.dwfl, program, ONLY_THREAD, &callbacks, &client));
}

static struct trace ours, theirs;

static void walk_both(void)
{
    ours = theirs = wanted;
    theirs.frame_pc = THEIRS(dwfl_frame_pc);
    ours.result = dwfl_getthread_frames(client.dwfl, ONLY_THREAD, record, &ours);
    ours.error = ours.result < 0 ? dwfl_errno() : 0;
    theirs.result = THEIRS(dwfl_getthread_frames)(client.dwfl, ONLY_THREAD, record, &theirs);
    theirs.error = theirs.result < 0 ? dwfl_errno() : 0;
}

static NOINLINE void walk_here(void)
{
    CAPTURE_REGISTERS(client.registers);
    walk_both();
    __asm__ volatile("");
}

static void check_same(void)
{
    CHECK_EQ(ours.count, theirs.count);
    CHECK(!memcmp(ours.frames, theirs.frames, sizeof ours.frames));
    CHECK_EQ(ours.result, theirs.result);
    CHECK_EQ(ours.error, theirs.error);
}

static void same_frames_or_more(void)
{
    attach();
    walk_here();
    check_same();
    CHECK(find_chain(ours.frames, ours.count) > 0);

    untabled(walk_here);
    CHECK_EQ(ours.result, 0);
    CHECK(find_chain(ours.frames, ours.count) > 0 && find_chain(theirs.frames, theirs.count) < 0);
}

static void modules_reported_during_the_walk(void)
{
    reports_lazily = true;
    finders.find_elf = find_elf;
    end_of_copy = (uintptr_t)environ;
    same_frames_or_more();
    CHECK_EQ(files_found, 2);
}

static void the_first_frame_is_not_read(void)
{
    attach();
    wanted.skipped = 1;
    untabled(walk_here);
    CHECK(find_chain(ours.frames, ours.count) > 0 && find_chain(theirs.frames, theirs.count) < 0);
}

static void frames_are_read_through_dlsym(void)
{
    attach();
    wanted.frame_pc = THEIRS(dwfl_frame_pc);
    walk_here();
    check_same();
    CHECK(find_chain(ours.frames, ours.count) > 0);
}

static NOINLINE void walk_deep(int depth)
{
    depth > 0 ? walk_deep(depth - 1) : walk_here();
    __asm__ volatile("");
}

static void the_client_stops_the_walk(void)
{
    attach();
    walk_deep(100);
    check_same();
    CHECK_EQ(ours.result, 7);
}

static void a_copy_of_part_of_the_stack(void)
{
    attach();
    CAPTURE_REGISTERS(client.registers);
    for (int size = 0; size < 1024; size += 8) {
        end_of_copy = client.registers[7] + size;
        walk_both();
        check_same();
    }
}

/* Frame records whose return addresses are data. We refuse them, and libdw does not. */
static void libdw_goes_on_where_we_stop(void)
{
    static char data[64];
    Dwarf_Word stack[8] = { 0 };
    for (int i = 0; i < 6; i += 2) {
        stack[i] = (uintptr_t)(stack + i + 2);
        stack[i + 1] = (uintptr_t)data + 16 + i;
    }
    attach();
    client.registers[6] = client.registers[7] = (uintptr_t)stack;
    client.registers[16] = (uintptr_t)data;
    end_of_copy = (uintptr_t)(stack + COUNT(stack));
    walk_both();
    check_same();
    CHECK(ours.count >= 4);
}

MAIN(CASE(handles), CASE(modules_come_and_go), CASE(scopes), CASE(same_frames_or_more),
     CASE(modules_reported_during_the_walk), CASE(the_first_frame_is_not_read),
     CASE(frames_are_read_through_dlsym), CASE(the_client_stops_the_walk),
     CASE(a_copy_of_part_of_the_stack), CASE(libdw_goes_on_where_we_stop))
