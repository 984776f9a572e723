/* The three calls of GHC's interface that take a trace, on elfutils' libdw, as GHC's runtime has
 * them. */
#include "support.h"

#include <elfutils/libdwfl.h>
#include <outwards/libdw.h>

/* By DWARF number. */
enum { RBP = 6, RSP = 7, RIP = 16, REGISTERS };

struct LibdwSession {
    Dwfl *dwfl;
    Dwarf_Word registers[REGISTERS];
};

static pid_t next_thread(Dwfl *dwfl, void *session, void **thread)
{
    bool first = !*thread;
    *thread = session;
    return first ? dwfl_pid(dwfl) : 0;
}

static bool read_word(UNUSED Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, UNUSED void *session)
{
    memcpy(word, (void *)address, sizeof *word);
    return true;
}

static bool give_registers(Dwfl_Thread *thread, void *data)
{
    LibdwSession *session = data;
    return dwfl_thread_state_registers(thread, 0, REGISTERS, session->registers);
}

LibdwSession *libdwInit(void)
{
    static const Dwfl_Callbacks finders = {
        .find_elf = dwfl_linux_proc_find_elf,
        .find_debuginfo = dwfl_standard_find_debuginfo,
    };
    static const Dwfl_Thread_Callbacks threads = {
        .next_thread = next_thread,
        .memory_read = read_word,
        .set_initial_registers = give_registers,
    };
    LibdwSession *session = calloc(1, sizeof *session);
    session->dwfl = dwfl_begin(&finders);
    dwfl_linux_proc_report(session->dwfl, getpid());
    dwfl_report_end(session->dwfl, NULL, NULL);
    return dwfl_attach_state(session->dwfl, NULL, getpid(), &threads, session) ? session : NULL;
}

static int push_frame(Dwfl_Frame *frame, void *data)
{
    Backtrace *trace = data;
    Dwarf_Addr address;
    bool exact;
    if (!dwfl_frame_pc(frame, &address, &exact))
        return DWARF_CB_ABORT;
    BacktraceChunk *chunk = trace->last;
    if (!chunk || chunk->n_frames == COUNT(chunk->frames)) {
        chunk = malloc(sizeof *chunk);
        chunk->n_frames = 0;
        chunk->next = trace->last;
        trace->last = chunk;
    }
    chunk->frames[chunk->n_frames++] = (void *)(exact ? address : address - 1);
    trace->n_frames++;
    return DWARF_CB_OK;
}

Backtrace *libdwGetBacktrace(LibdwSession *session)
{
    Backtrace *trace = calloc(1, sizeof *trace);
    Dwarf_Word *registers = session->registers;
    __asm__ volatile("leaq 0(%%rip), %0\n\tmovq %%rsp, %1\n\tmovq %%rbp, %2"
                     : "=&a"(registers[RIP]), "=m"(registers[RSP]), "=m"(registers[RBP]));
    dwfl_getthread_frames(session->dwfl, dwfl_pid(session->dwfl), push_frame, trace);
    return trace;
}

void backtraceFree(Backtrace *trace)
{
    for (BacktraceChunk *chunk = trace->last, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    free(trace);
}
