/* An observer for the sampler that times each trace. If STOPWATCH_PEER names a library, every other
 * sample goes to that one's unw_backtrace, so neither finds the stack warmed by the other.
 * It logs "0 NANOSECONDS FRAMES", or 1 for the peer. The file "varying/unfinished" holds a byte for
 * each, with its traces in progress, which tells whose fault a crash or a hang was. */
#include "../../c-tests/hosts/sampler/sampler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { CAPACITY = 256 };

static int (*tracers[2])(void **frames, int capacity);
static unsigned tracer_count;
static atomic_uchar *unfinished;

void start_observer(void)
{
    const char *peer = getenv("STOPWATCH_PEER");
    tracers[tracer_count++] = symbol_of(RTLD_NEXT, "unw_backtrace");
    if (peer)
        tracers[tracer_count++] = symbol_of(dlopen(peer, RTLD_NOW | RTLD_DEEPBIND), "unw_backtrace");

    int file = open("varying/unfinished", O_RDWR | O_CREAT, 0644);
    unfinished = mmap(NULL, 2, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (unfinished == MAP_FAILED || ftruncate(file, 2) != 0)
        abort();
    close(file);
}

static int64_t now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

void observe(ucontext_t *context)
{
    (void)context;
    static atomic_uint turn;
    void *frames[CAPACITY];
    unsigned which = turn++ % tracer_count;
    unfinished[which]++;
    /* Real time is the cheaper to read, and processor time leaves out a wait for the processor. */
    int64_t processor = -now(CLOCK_THREAD_CPUTIME_ID), real = -now(CLOCK_MONOTONIC);
    int count = tracers[which](frames, CAPACITY);
    real += now(CLOCK_MONOTONIC);
    processor += now(CLOCK_THREAD_CPUTIME_ID);
    unfinished[which]--;
    log_text("%u %jd %d\n", which, (intmax_t)(real < processor ? real : processor), count);
}
