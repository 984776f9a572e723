/* Wherever elfutils has an answer, the library at $OURS has the same. With $ALONE its session is
 * its own, and otherwise libdw's. */
#include "api.h"

#include <link.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

static struct api ours, theirs;

static bool is_alone;

static void begin_both(void)
{
    load_api(&ours, getenv("OURS"));
    if ((is_alone = getenv("ALONE")))
        begin(&ours);
    load_api(&theirs, getenv("THEIRS"));
    if (!is_alone)
        begin(&ours);
    begin(&theirs);
    /* elfutils' own session starts with its callbacks. */
    CHECK_EQ(*(void **)ours.dwfl != &ours.finders, is_alone);
}

static void report_both(pid_t pid)
{
    report(&ours, pid);
    report(&theirs, pid);
}

/* ---- Modules, symbols and lines ---- */

static int symbols_compared, lines_compared;

static void compare_symbol(Dwfl_Module *our_module, Dwfl_Module *their_module, Dwarf_Addr address)
{
    GElf_Off offset[2];
    GElf_Sym symbol[2];
    GElf_Word section[2];
    Dwarf_Addr bias[2];
    const char *name =
        theirs.module_addrinfo(their_module, address, offset, symbol, section, NULL, bias);
    if (!name && !is_alone)
        CHECK(!ours.module_addrname(our_module, address));
    /* elfutils lets a symbol without a size reach over whatever follows it. */
    if (!name || (is_alone && symbol->st_size == 0 && *offset > 0))
        return;
    CHECK_STR(ours.module_addrname(our_module, address), name);
    CHECK_STR(ours.module_addrinfo(our_module, address, offset + 1, symbol + 1, section + 1, NULL,
                                   bias + 1), name);
    CHECK_EQ(offset[1], offset[0]);
    CHECK_EQ(symbol[1].st_value + bias[1], symbol[0].st_value + bias[0]);
    CHECK_EQ(symbol[1].st_size, symbol[0].st_size);
    CHECK_EQ(symbol[1].st_info, symbol[0].st_info);
    CHECK_EQ(section[1], section[0]);
    if (!is_alone && !(name = theirs.module_addrsym(their_module, address, symbol, NULL))) {
        CHECK(!ours.module_addrsym(our_module, address, symbol + 1, NULL));
        return;
    }
    CHECK_STR(ours.module_addrsym(our_module, address, symbol + 1, NULL), name);
    CHECK_EQ(symbol[1].st_value, is_alone ? address - offset[0] : symbol[0].st_value);
    symbols_compared++;
}

static void compare_line(Dwfl_Module *our_module, Dwfl_Module *their_module, Dwarf_Addr address)
{
    Dwarf_Addr start[2];
    int number[2], column[2];
    Dwfl_Line *line = theirs.module_getsrc(their_module, address);
    if (!line)
        return;
    const char *file = theirs.lineinfo(line, start, number, column, NULL, NULL);
    line = ours.module_getsrc(our_module, address);
    /* elfutils lets a row at the very end of a sequence describe the padding after it. */
    if (!line && !ours.module_addrname(our_module, address))
        return;
    CHECK(line && line == ours.getsrc(ours.dwfl, address));
    CHECK_STR(ours.lineinfo(line, start + 1, number + 1, column + 1, NULL, NULL), file);
    CHECK_EQ(start[1], start[0]);
    CHECK_EQ(number[1], number[0]);
    CHECK_EQ(column[1], column[0]);
    lines_compared++;
}

static void compare_address(Dwarf_Addr address)
{
    Dwarf_Addr start[2], end[2];
    Dwfl_Module *their_module = theirs.addrmodule(theirs.dwfl, address);
    Dwfl_Module *our_module = ours.addrmodule(ours.dwfl, address);
    CHECK(our_module && their_module);
    const char *name = theirs.module_info(their_module, NULL, start, end, NULL, NULL, NULL, NULL);
    CHECK_STR(ours.module_info(our_module, NULL, start + 1, end + 1, NULL, NULL, NULL, NULL), name);
    CHECK_EQ(start[1], start[0]);
    CHECK_EQ(end[1], end[0]);
    compare_symbol(our_module, their_module, address);
    compare_line(our_module, their_module, address);
}

/* Every address of small modules, and a spread of those of large ones. */
static int sweep(struct dl_phdr_info *module, UNUSED size_t size, UNUSED void *unused)
{
    const char *name = module->dlpi_name;
    if (*name && !strstr(name, "/libc.") && !strstr(name, "vdso") && !strstr(name, "/ld-"))
        return 0;
    for (const ElfW(Phdr) *it = module->dlpi_phdr; it < module->dlpi_phdr + module->dlpi_phnum; it++)
        for (size_t at = 0; it->p_type == PT_LOAD && it->p_flags & PF_X && at < it->p_filesz;
             at += 1 + it->p_filesz / 16384 * 7)
            compare_address(module->dlpi_addr + it->p_vaddr + at);
    return 0;
}

static void names_and_lines(void)
{
    static int variable = 1;
    begin_both();
    report_both(getpid());
    dl_iterate_phdr(sweep, NULL);
    CHECK(symbols_compared > 2000 && lines_compared > 2000);
    symbols_compared = 0;
    compare_address((uintptr_t)&variable + 1);
    CHECK_EQ(symbols_compared, 1);
}

static int compare_module(Dwfl_Module *module, UNUSED void **data, const char *name,
                          Dwarf_Addr start, void *count)
{
    Dwarf_Addr end[2];
    Dwfl_Module *our_module = ours.addrmodule(ours.dwfl, start);
    theirs.module_info(module, NULL, NULL, end, NULL, NULL, NULL, NULL);
    CHECK_STR(ours.module_info(our_module, NULL, NULL, end + 1, NULL, NULL, NULL, NULL), name);
    CHECK_EQ(end[1], end[0]);
    ++*(int *)count;
    return DWARF_CB_OK;
}

static int count_module(UNUSED Dwfl_Module *module, UNUSED void **data, UNUSED const char *name,
                        UNUSED Dwarf_Addr start, void *count)
{
    --*(int *)count;
    return DWARF_CB_OK;
}

static void compare_modules(void)
{
    int count = 0;
    CHECK_EQ(theirs.getmodules(theirs.dwfl, compare_module, &count, 0), 0);
    CHECK(count > 3);
    CHECK_EQ(ours.getmodules(ours.dwfl, count_module, &count, 0), 0);
    CHECK_EQ(count, 0);
}

/* ---- Frames ---- */

static const unsigned saved[] = { 3, 6, 7, 12, 13, 14, 15, 16 };

struct walk {
    struct api *api;
    int count, threads;
    struct {
        pid_t thread;
        Dwarf_Addr address;
        bool is_activation, is_known[COUNT(saved)];
        Dwarf_Word values[COUNT(saved)];
    } frames[128];
    pid_t thread;
};

static int record_frame(Dwfl_Frame *frame, void *argument)
{
    struct walk *walk = argument;
    REQUIRE(walk->count < (int)COUNT(walk->frames));
    __auto_type into = &walk->frames[walk->count++];
    into->thread = walk->thread;
    CHECK(walk->api->frame_pc(frame, &into->address, &into->is_activation));
    for (size_t i = 0; i < COUNT(saved); i++)
        into->is_known[i] = walk->api->frame_reg(frame, saved[i], into->values + i) == 0;
    CHECK_EQ(walk->api->frame_reg(frame, 17, NULL), -1);
    return DWARF_CB_OK;
}

static int record_thread(Dwfl_Thread *thread, void *argument)
{
    struct walk *walk = argument;
    walk->threads++;
    walk->thread = walk->api->thread_tid(thread);
    CHECK_EQ(walk->api->thread_getframes(thread, record_frame, walk), 0);
    return DWARF_CB_OK;
}

/* Returns how many frames are activations. */
static int compare_threads(int expected)
{
    struct walk a = { .api = &ours }, b = { .api = &theirs };
    int activations = 0;
    CHECK_EQ(ours.getthreads(ours.dwfl, record_thread, &a), 0);
    CHECK_EQ(theirs.getthreads(theirs.dwfl, record_thread, &b), 0);
    CHECK_EQ(a.threads, expected);
    CHECK_EQ(a.count, b.count);
    CHECK(a.count > CHAIN_LENGTH * expected);
    for (int i = 0; i < a.count; i++) {
        CHECK_EQ(a.frames[i].thread, b.frames[i].thread);
        CHECK_EQ(a.frames[i].address, b.frames[i].address);
        CHECK_EQ(a.frames[i].is_activation, b.frames[i].is_activation);
        for (size_t r = 0; r < COUNT(saved); r++)
            if (b.frames[i].is_known[r])
                CHECK_EQ(a.frames[i].values[r], b.frames[i].values[r]);
        compare_address(a.frames[i].address - !a.frames[i].is_activation);
        activations += a.frames[i].is_activation;
    }
    return activations;
}

static void compare_here(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    CAPTURE_REGISTERS(ours.registers);
    memcpy(theirs.registers, ours.registers, sizeof ours.registers);
    attach_to_own_memory(&ours);
    attach_to_own_memory(&theirs);
    /* The first frame, the trampoline and the interrupted frame. */
    CHECK_EQ(compare_threads(1), 3);
}

static void own_frames(void)
{
    begin_both();
    report_both(getpid());
    on_signal(SIGUSR1, compare_here);
    raise(SIGUSR1);
}

/* The child has our modules, so its session can walk our stack. */
static void client_memory_for_another_process(void)
{
    int ends[2];
    begin_both();
    REQUIRE(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0)
        _exit(close(ends[1]) + read(ends[0], ends, 1));
    report_both(child);
    on_signal(SIGUSR1, compare_here);
    raise(SIGUSR1);
}

static int ready[2];

static void wait_for_ever(void)
{
    REQUIRE(write(ready[1], "", 1) == 1);
    for (;;)
        pause();
}

static void wait_in_handler(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    wait_for_ever();
}

static pid_t child;

static void end_child(void)
{
    kill(child, SIGKILL);
}

static void start_stopped_child(int extra_threads)
{
    char byte;
    begin_both();
    REQUIRE(pipe(ready) == 0);
    if ((child = fork()) == 0) {
        alarm(120);
        for (int i = 0; i < extra_threads; i++)
            start_thread(wait_for_ever);
        on_signal(SIGUSR1, wait_in_handler);
        raise(SIGUSR1);
    }
    for (int i = 0; i <= extra_threads; i++)
        REQUIRE(read(ready[0], &byte, 1) == 1);
    REQUIRE(kill(child, SIGSTOP) == 0 && waitpid(child, NULL, WUNTRACED) == child);
    report_both(child);
}

static void threads_of_another_process(void)
{
    start_stopped_child(3);
    compare_modules();
    CHECK_EQ(ours.linux_proc_attach(ours.dwfl, child, false), 0);
    CHECK_EQ(theirs.linux_proc_attach(theirs.dwfl, child, false), 0);
    CHECK_EQ(compare_threads(4), 4 + 2);
    end_child();
}

static void a_thread_that_the_client_has_stopped(void)
{
    start_stopped_child(0);
    REQUIRE(ptrace(PTRACE_ATTACH, child, 0, 0) == 0 && waitpid(child, NULL, 0) == child);
    CHECK_EQ(ours.linux_proc_attach(ours.dwfl, child, true), 0);
    CHECK_EQ(theirs.linux_proc_attach(theirs.dwfl, child, true), 0);
    CHECK_EQ(compare_threads(1), 3);
    end_child();
}

MAIN(CASE(names_and_lines), CASE(own_frames), CASE(client_memory_for_another_process),
     CASE(threads_of_another_process), CASE(a_thread_that_the_client_has_stopped))
