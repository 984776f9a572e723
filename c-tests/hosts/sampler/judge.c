/* An observer that holds each trace against libunwind's true frames, which docs/testing.md defines.
 *
 * It logs "verdict WORD" for each sample: `whole` if both reach a root, `partial` if libunwind does
 * not and the library gets as far, or else `cut` or `not-code`, followed by both traces.
 *
 * JUDGE_REFERENCE is the library that was built from reference.c. JUDGE_ROOTS lists the functions
 * at which the host's own stacks end, as hexadecimal pairs "START SIZE". */
#include "code.h"
#include "reference.h"
#include "sampler.h"

#include <dlfcn.h>
#include <outwards.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

/* The preloaded library's. */
int unw_backtrace(void **frames, int capacity);

enum { MOST_ROOTS = 16, MOST_SHOWN = 20, ENTRY_POINT_SIZE = 64 };

static struct {
    uintptr_t start, size;
} roots[MOST_ROOTS];
static int root_count;

static reference_walker *walk_with_libunwind;
/* Guards libunwind, and this file's static buffers. */
static atomic_flag is_busy;

struct trace {
    const uintptr_t *frames;
    int count;
};

static void add_root(uintptr_t start, uintptr_t size)
{
    if (root_count == MOST_ROOTS)
        abort();
    roots[root_count].start = start;
    roots[root_count++].size = size;
}

/* The number of frames up to the first root, or 0. */
static int frames_to_root(struct trace trace)
{
    for (int i = 0; i < trace.count; i++)
        for (int root = 0; root < root_count; root++)
            if (trace.frames[i] - roots[root].start < roots[root].size)
                return i + 1;
    return 0;
}

static int frames_from_sound_tables(const struct reference *trace)
{
    int count = 1;
    while (count < trace->from_tables && is_code(trace->frames[count] - 1) &&
           follows_call(trace->frames[count]))
        count++;
    return count;
}

static int occurrences(struct trace trace, uintptr_t address)
{
    int count = 0;
    for (int i = 0; i < trace.count; i++)
        count += trace.frames[i] == address;
    return count;
}

/* Either may have frames between that the other lacks: a frame pointer skips some. */
static bool gets_as_far(struct trace ours, struct trace theirs)
{
    uintptr_t last = theirs.frames[theirs.count - 1];
    return occurrences(ours, last) >= occurrences(theirs, last);
}

static bool is_all_code(struct trace trace)
{
    for (int i = 0; i < trace.count; i++)
        if (!is_code(trace.frames[i]) && !is_code(trace.frames[i] - 1))
            return false;
    return true;
}

static void show(const char *title, struct trace trace)
{
    static outwards_frame frames[MOST_FRAMES];
    for (int i = 0; i < trace.count; i++)
        frames[i] = (outwards_frame){ trace.frames[i], i == 0 ? OUTWARDS_FRAME_EXACT : 0 };
    log_text("%s:\n", title);
    int log = open_log();
    outwards_print(NULL, frames, trace.count, OUTWARDS_END_OUTERMOST, NULL, log);
    close(log);
}

static void log_fault(const char *verdict, const ucontext_t *context, struct trace ours,
                      struct trace theirs)
{
    static int shown;
    static outwards_frame frames[MOST_FRAMES];
    log_text("verdict %s\n", verdict);
    if (shown++ >= MOST_SHOWN)
        return;
    size_t count;
    int end = outwards_trace_context(context, NULL, frames, MOST_FRAMES, &count);
    const greg_t *registers = context->uc_mcontext.gregs;
    const unsigned char *code = (void *)registers[REG_RIP];
    log_text("sp %llx, fp %llx, end: %s\ncode:", registers[REG_RSP], registers[REG_RBP],
             outwards_strerror(end));
    for (int i = 0; i < 16 && (i == 0 || (uintptr_t)&code[i] % 4096); i++)
        log_text(" %02x", code[i]);
    log_text("\n");
    show("outwards", ours);
    show("libunwind", theirs);
}

static void judge(const ucontext_t *context, struct trace ours, bool is_full)
{
    static struct reference reference;
    walk_with_libunwind(context, &reference);
    struct trace theirs = { reference.frames, reference.count };
    int to_root = frames_to_root(theirs);
    theirs.count = to_root ? to_root : frames_from_sound_tables(&reference);

    /* Without a root, libunwind may have followed a wrong table where the library did not. */
    bool is_long_enough = is_full || gets_as_far(ours, theirs) || (!to_root && frames_to_root(ours));
    if (!is_all_code(ours))
        log_fault("not-code", context, ours, theirs);
    else if (!is_long_enough)
        log_fault("cut", context, ours, theirs);
    else
        log_text("verdict %s\n", to_root ? "whole" : "partial");
}

void observe(ucontext_t *context)
{
    /* As profilers do, this traces from the handler and drops the handler's frames. */
    uintptr_t frames[MOST_FRAMES];
    int count = unw_backtrace((void **)frames, MOST_FRAMES), first = 0;
    while (first < count && frames[first] != (uintptr_t)context->uc_mcontext.gregs[REG_RIP])
        first++;
    if (atomic_flag_test_and_set(&is_busy))
        return;
    judge(context, (struct trace){ frames + first, count - first }, count == MOST_FRAMES);
    atomic_flag_clear(&is_busy);
}

static void *return_address(void *unused)
{
    (void)unused;
    return __builtin_return_address(0);
}

/* Where the C library calls each thread's function. */
static uintptr_t thread_root(void)
{
    __typeof__(pthread_create) *create = symbol_of(RTLD_NEXT, "pthread_create");
    pthread_t thread;
    void *address;
    if (create(&thread, NULL, return_address, NULL) != 0 || pthread_join(thread, &address) != 0)
        abort();
    return (uintptr_t)address;
}

/* A child must not inherit one of libunwind's locks from another thread. */
static void before_fork(void)
{
    while (atomic_flag_test_and_set(&is_busy))
        sched_yield();
}

static void after_fork(void)
{
    atomic_flag_clear(&is_busy);
}

void start_observer(void)
{
    /* A namespace of its own: where the host links libunwind, that copy is bound to our names. */
    void *reference = dlmopen(LM_ID_NEWLM, getenv("JUDGE_REFERENCE"), RTLD_NOW);
    walk_with_libunwind = symbol_of(reference, "walk_with_libunwind");
    add_root(getauxval(AT_ENTRY), ENTRY_POINT_SIZE);
    add_root(thread_root(), 1);
    for (char *rest = getenv("JUDGE_ROOTS"); rest && *rest;) {
        uintptr_t start = strtoul(rest, &rest, 16);
        add_root(start, strtoul(rest, &rest, 16));
    }
    pthread_atfork(before_fork, after_fork, after_fork);
}
