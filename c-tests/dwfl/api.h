/* The libdwfl of either library, loaded side by side, with a session on each. */
#include "support.h"

#include <elfutils/libdwfl.h>

#define FUNCTIONS(X)                                                                          \
    X(begin) X(linux_proc_find_elf) X(standard_find_debuginfo) X(linux_proc_report)           \
    X(report_end) X(getmodules) X(addrmodule) X(module_info) X(module_addrname)               \
    X(module_addrinfo) X(module_addrsym) X(module_getsrc) X(getsrc) X(lineinfo)               \
    X(attach_state) X(linux_proc_attach) X(getthreads) X(thread_tid) X(thread_getframes)      \
    X(getthread_frames) X(thread_state_registers) X(frame_pc) X(frame_reg) X(end)

struct api {
#define X(name) __typeof__(dwfl_##name) *name;
    FUNCTIONS(X)
#undef X
    Dwfl_Callbacks finders;
    Dwfl *dwfl;
    /* By DWARF number. */
    Dwarf_Word registers[17];
};

static inline void load_api(struct api *api, const char *library)
{
#define X(name) api->name = load_symbol(library, "dwfl_" #name, NULL);
    FUNCTIONS(X)
#undef X
    api->finders.find_elf = api->linux_proc_find_elf;
    api->finders.find_debuginfo = api->standard_find_debuginfo;
}

/* A session that begins before libdw is loaded is our own, and a later one is libdw's. */
static inline void begin(struct api *api)
{
    REQUIRE((api->dwfl = api->begin(&api->finders)));
}

static inline void report(struct api *api, pid_t pid)
{
    REQUIRE(api->linux_proc_report(api->dwfl, pid) == 0);
    REQUIRE(api->report_end(api->dwfl, NULL, NULL) == 0);
}

/* ---- One thread in our own memory, whose registers the api holds ---- */

enum { ONLY_THREAD = 1 };

static pid_t next_thread(UNUSED Dwfl *dwfl, void *api, void **thread)
{
    bool is_first = !*thread;
    *thread = api;
    return is_first ? ONLY_THREAD : 0;
}

static bool read_word(UNUSED Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, UNUSED void *api)
{
    memcpy(word, (void *)address, sizeof *word);
    return true;
}

static bool give_registers(Dwfl_Thread *thread, void *argument)
{
    struct api *api = argument;
    return api->thread_state_registers(thread, 0, COUNT(api->registers), api->registers);
}

static inline void attach_to_own_memory(struct api *api)
{
    static const Dwfl_Thread_Callbacks callbacks = {
        .next_thread = next_thread,
        .memory_read = read_word,
        .set_initial_registers = give_registers,
    };
    REQUIRE(api->attach_state(api->dwfl, NULL, ONLY_THREAD, &callbacks, api));
}

/* x86-64: rbx, rbp, rsp, r12 to r15 and rip. */
#define CAPTURE_REGISTERS(into)                                                        \
    __asm__ volatile("mov %%rbx, 24(%0)\n mov %%rbp, 48(%0)\n mov %%rsp, 56(%0)\n"     \
                     "mov %%r12, 96(%0)\n mov %%r13, 104(%0)\n mov %%r14, 112(%0)\n"   \
                     "mov %%r15, 120(%0)\n lea 0(%%rip), %%rax\n mov %%rax, 128(%0)"   \
                     : : "c"(into) : "rax", "memory")
