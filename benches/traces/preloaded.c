/* Preloaded into a real program, takes each trace with several libraries' unw_backtrace.
 *
 * TRACE_WITH lists the libraries. TRACE_AT is "malloc" for every call of it, or "timer" for a
 * signal 200 microseconds after each. At exit a line is added to the file TRACE_RESULTS: the traces, their frames, the
 * distinct addresses, the traces on which the libraries differed, and each one's nanoseconds a frame.
 * Those include the first trace and the working out of every rule. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_TRACERS = 5, CAPACITY = 256, SITE_BITS = 20, PERIOD_NS = 200 * 1000 };
/* A call that takes longer has lost the processor, and its trace does not count. */
enum { PREEMPTED_NS = 700 * 1000 };

typedef int tracer(void **frames, int capacity);

static int trace_nothing(void **frames, int capacity)
{
    (void)frames, (void)capacity;
    return 0;
}

/* The first measures the clock's own cost. */
static tracer *tracers[MOST_TRACERS] = { trace_nothing };
static int tracer_count = 1, traces_at_malloc;
static timer_t timer;

/* Guards the rest, and keeps out the libraries' own calls of malloc. */
static atomic_flag is_busy;
static int64_t elapsed[MOST_TRACERS], traces, frame_count, site_count, differing;
static void *sites[1 << SITE_BITS];

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void note_site(void *address)
{
    size_t at = (uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SITE_BITS);
    while (sites[at] && sites[at] != address)
        at = (at + 1) % (1 << SITE_BITS);
    if (!sites[at] && site_count < 1 << (SITE_BITS - 1))
        sites[at] = address, site_count++;
}

static void trace_with_each(void)
{
    static void *frames[MOST_TRACERS][CAPACITY], *previous[CAPACITY];
    static int previous_count;
    static unsigned turn;
    if (atomic_flag_test_and_set(&is_busy))
        return;
    int saved_errno = errno, counts[MOST_TRACERS] = { 0 }, was_preempted = 0, differs = 0;
    int64_t times[MOST_TRACERS];
    now(); /* brings the clock into the cache */
    turn++;
    for (int i = 0; i < tracer_count; i++) {
        int which = (i + turn) % tracer_count;
        int64_t start = now();
        counts[which] = tracers[which](frames[which], CAPACITY);
        times[which] = now() - start;
        was_preempted |= times[which] > PREEMPTED_NS;
    }
    for (int i = 2; i < tracer_count; i++)
        differs |= counts[i] != counts[1] || memcmp(frames[i], frames[1], counts[1] * sizeof(void *));
    differing += differs;
    if (!was_preempted) {
        for (int i = 0; i < tracer_count; i++)
            elapsed[i] += times[i];
        traces++;
        frame_count += counts[1];
    }
    /* Passing over the unchanged outer frames spares the processor's cache. */
    for (int i = 0; i < counts[1]; i++) {
        int before = previous_count - counts[1] + i;
        if (before < 0 || previous[before] != frames[1][i])
            note_site(frames[1][i]);
    }
    previous_count = counts[1];
    memcpy(previous, frames[1], sizeof(void *) * previous_count);
    errno = saved_errno;
    atomic_flag_clear(&is_busy);
}

void *malloc(size_t size)
{
    extern void *__libc_malloc(size_t);
    if (traces_at_malloc)
        trace_with_each();
    return __libc_malloc(size);
}

/* A periodic timer would starve the program wherever a trace takes longer than the period. */
static void set_timer(void)
{
    timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = PERIOD_NS }, NULL);
}

static void on_timer(int number)
{
    (void)number;
    trace_with_each();
    set_timer();
}

__attribute__((constructor)) static void start(void)
{
    char *rest = strdup(getenv("TRACE_WITH"));
    for (char *path; tracer_count < MOST_TRACERS && (path = strsep(&rest, " "));) {
        void *library = dlopen(path, RTLD_NOW);
        if (!library || !(tracers[tracer_count++] = (tracer *)dlsym(library, "unw_backtrace"))) {
            fprintf(stderr, "%s\n", dlerror());
            exit(2);
        }
    }
    traces_at_malloc = strcmp(getenv("TRACE_AT"), "malloc") == 0;
    if (traces_at_malloc)
        return;
    struct sigaction action = { .sa_handler = on_timer, .sa_flags = SA_RESTART };
    struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF };
    if (sigaction(SIGPROF, &action, NULL) || timer_create(CLOCK_MONOTONIC, &event, &timer))
        abort();
    set_timer();
}

__attribute__((destructor)) static void finish(void)
{
    while (atomic_flag_test_and_set(&is_busy)) {}
    FILE *results = fopen(getenv("TRACE_RESULTS"), "a");
    if (!results)
        abort();
    fprintf(results, "%jd %jd %jd %jd", (intmax_t)traces, (intmax_t)frame_count,
            (intmax_t)site_count, (intmax_t)differing);
    for (int i = 1; i < tracer_count; i++)
        fprintf(results, " %.2f", (double)(elapsed[i] - elapsed[0]) / frame_count);
    fputc('\n', results);
    fclose(results);
}
