/* A client may throw out of its callbacks, as pystack does, and go on using the session. */
#include "support.h"
#include "untabled.h"

#include <elfutils/libdwfl.h>

static Dwfl *dwfl;
static ucontext_t context;
static int left;

static pid_t next_thread(Dwfl *, void *, void **thread)
{
    bool is_first = !*thread;
    *thread = &context;
    return is_first;
}

static bool read_word(Dwfl *, Dwarf_Addr address, Dwarf_Word *word, void *)
{
    *word = *reinterpret_cast<Dwarf_Word *>(address);
    return true;
}

static bool give_registers(Dwfl_Thread *thread, void *)
{
    auto saved = reinterpret_cast<const Dwarf_Word *>(context.uc_mcontext.gregs);
    dwfl_thread_state_register_pc(thread, saved[REG_RIP]);
    return dwfl_thread_state_registers(thread, 6, 1, saved + REG_RBP) &&
           dwfl_thread_state_registers(thread, 7, 1, saved + REG_RSP);
}

static int on_frame(Dwfl_Frame *frame, void *)
{
    Dwarf_Addr address;
    CHECK(dwfl_frame_pc(frame, &address, nullptr));
    if (left-- == 0)
        throw address;
    return DWARF_CB_OK;
}

static int on_thread(Dwfl_Thread *thread, void *)
{
    return dwfl_thread_getframes(thread, on_frame, nullptr);
}

static void throw_at_each_frame()
{
    void *frames[64];
    static int count;
    getcontext(&context);
    for (;;)
        try {
            left = count;
            CHECK_EQ(dwfl_getthreads(dwfl, on_thread, nullptr), 0);
            break;
        } catch (Dwarf_Addr address) {
            frames[count++] = reinterpret_cast<void *>(address);
        }
    CHECK(find_chain(frames, count) > 0);
}

static void throws()
{
    static const Dwfl_Callbacks finders = {
        dwfl_linux_proc_find_elf, dwfl_standard_find_debuginfo, nullptr, nullptr,
    };
    static const Dwfl_Thread_Callbacks callbacks = {
        next_thread, nullptr, read_word, give_registers, nullptr, nullptr,
    };
    dwfl = dwfl_begin(&finders);
    REQUIRE(dwfl_linux_proc_report(dwfl, getpid()) == 0);
    REQUIRE(dwfl_report_end(dwfl, nullptr, nullptr) == 0);
    REQUIRE(dwfl_attach_state(dwfl, nullptr, 1, &callbacks, nullptr));
    untabled(throw_at_each_frame);
    dwfl_end(dwfl);
}

MAIN(CASE(throws))
