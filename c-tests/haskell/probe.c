/* The C side of Scenarios.hs. Each trace is printed as one line of symbol names. */
#include <outwards.h>
#include <outwards/libdw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

/* CALL_AREA is how far Haskell code lowers the C stack for a call. */
#ifdef __aarch64__
#define STACK_POINTER sp
#define CALL_AREA 16
#else
#define STACK_POINTER gregs[REG_RSP]
#define CALL_AREA 8
#endif

enum { CAPACITY = 200000, SAMPLES = 400, SAMPLE_CAPACITY = 256 };

static void print(const outwards_frame *frames, size_t count, int end)
{
    LibdwSession *session = libdwPoolTake();
    flockfile(stdout);
    for (size_t i = 0; i < count; i++) {
        Location location;
        uint64_t address = frames[i].address - !(frames[i].flags & OUTWARDS_FRAME_EXACT);
        libdwLookupLocation(session, &location, (void *)address);
        printf("%s ", location.function ? location.function : "?");
    }
    puts(end == OUTWARDS_END_OUTERMOST ? "(whole)" : "(short)");
    fflush(stdout);
    funlockfile(stdout);
    libdwPoolRelease(session);
}

long print_trace(long result)
{
    outwards_frame *frames = malloc(CAPACITY * sizeof *frames);
    size_t count;
    int end = outwards_trace(NULL, frames, CAPACITY, &count);
    print(frames, count, end);
    free(frames);
    return result;
}

/* The threaded runtime collects after 0.3 s without work. */
long print_trace_later(long result)
{
    for (int i = 0; i < 8; i++)
        usleep(100000);
    return print_trace(result);
}

static int print_name(void *address, void *session)
{
    Location location;
    libdwLookupLocation(session, &location, address);
    printf("%s ", location.function ? location.function : "?");
    return 0;
}

static void print_from_first(const BacktraceChunk *chunk, LibdwSession *session)
{
    if (chunk->next)
        print_from_first(chunk->next, session);
    for (size_t i = 0; i < chunk->n_frames; i++)
        print_name(chunk->frames[i], session);
}

/* Prints a trace that Haskell has taken, in both ways that C can read it, with a frame added. */
void print_chunks(Backtrace *trace)
{
    LibdwSession *session = libdwPoolTake();
    backtracePush(trace, (void *)print_chunks);
    libdwForEachFrameOutwards(trace, print_name, session);
    putchar('\n');
    print_from_first(trace->last, session);
    putchar('\n');
    backtraceFree(trace);
}

/* Prints a trace for each of some wrong values in the second frame of the Haskell stack. */
long print_damaged_traces(long result)
{
    outwards_cursor cursor;
    outwards_frame frame;
    outwards_registers registers;
    outwards_cursor_init(&cursor, NULL);
    for (int seen = 0; seen < 2; seen += outwards_cursor_source(&cursor) == OUTWARDS_SOURCE_HASKELL)
        if (outwards_cursor_next(&cursor, &frame) != OUTWARDS_OK)
            abort();
    outwards_cursor_registers(&cursor, &registers);

    volatile uint64_t *slot = (uint64_t *)registers.values[OUTWARDS_REGISTER_FP];
    uint64_t wrong[] = { 0, UINT64_MAX, (uint64_t)slot, (uint64_t)print_trace, *slot + 1 };
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        *slot = wrong[i];
        print_trace(0);
        *slot = frame.address;
    }
    return result;
}

long fault(long result)
{
    return result + *(volatile long *)(result & 8);
}

long quit(long result)
{
    return result + raise(SIGQUIT);
}

void call_back(void (*function)(void))
{
    function();
    __asm__ volatile("");
}

static struct {
    outwards_frame frames[SAMPLE_CAPACITY];
    size_t count;
    int end;
} samples[SAMPLES];
static volatile sig_atomic_t sample_count;
static uintptr_t haskell_sp;

static void on_sample(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    uintptr_t sp = ((ucontext_t *)context)->uc_mcontext.STACK_POINTER;
    if (sp == haskell_sp && sample_count < SAMPLES) {
        int i = sample_count++;
        samples[i].end = outwards_trace_context(context, NULL, samples[i].frames, SAMPLE_CAPACITY,
                                                &samples[i].count);
    }
}

/* Haskell code runs with one value of the C stack's pointer. */
void start_samples(void)
{
    haskell_sp = (uintptr_t)__builtin_dwarf_cfa() + CALL_AREA;
    struct sigaction action = { .sa_sigaction = on_sample, .sa_flags = SA_SIGINFO | SA_RESTART };
    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF,
                              ._sigev_un._tid = gettid() };
    struct itimerspec often = { { 0, 300000 }, { 0, 300000 } };
    timer_t timer;
    if (sigaction(SIGPROF, &action, NULL) || timer_create(CLOCK_MONOTONIC, &event, &timer) ||
        timer_settime(timer, 0, &often, NULL))
        abort();
}

long needs_samples(void)
{
    return sample_count < SAMPLES;
}

void print_samples(void)
{
    for (int i = 0; i < SAMPLES; i++)
        print(samples[i].frames, samples[i].count, samples[i].end);
}
