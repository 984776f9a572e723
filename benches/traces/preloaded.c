/* Preloaded into a real program, gives its events in turn to several libraries' unw_backtrace, so that none
 * finds a stack that another has just brought into the cache.
 *
 * TRACE_WITH lists the libraries. TRACE_AT is "malloc" for every call of it, or "timer" for a signal 1 ms
 * after each. At exit a line is added to the file TRACE_RESULTS: the first library's traces and their frames,
 * and each one's nanoseconds a frame. Those include the working out of every rule. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_TRACERS = 5, CAPACITY = 256, PERIOD_NS = 1000 * 1000 };
/* A call that takes longer has lost the processor, and its trace does not count. */
enum { PREEMPTED_NS = 700 * 1000 };
/* A heap profiler's unwinder sees calls that follow each other, and has the caches to itself. */
enum { MALLOCS_IN_A_TURN = 256 };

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
static struct { int64_t elapsed, traces, frames; } totals[MOST_TRACERS];

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void trace_with_next(void)
{
    static void *frames[CAPACITY];
    static unsigned events;
    if (atomic_flag_test_and_set(&is_busy))
        return;
    int saved_errno = errno, which = events++ / (traces_at_malloc ? MALLOCS_IN_A_TURN : 1) % tracer_count;
    now(); /* brings the clock into the cache */
    int64_t start = now();
    int count = tracers[which](frames, CAPACITY);
    int64_t time = now() - start;
    if (time < PREEMPTED_NS)
        totals[which].elapsed += time, totals[which].traces++, totals[which].frames += count;
    errno = saved_errno;
    atomic_flag_clear(&is_busy);
}

void *malloc(size_t size)
{
    extern void *__libc_malloc(size_t);
    if (traces_at_malloc)
        trace_with_next();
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
    trace_with_next();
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
        /* libunwind's first trace allocates, which a handler must not. */
        tracers[tracer_count - 1]((void *[1]){ 0 }, 1);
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
    fprintf(results, "%jd %jd", (intmax_t)totals[1].traces, (intmax_t)totals[1].frames);
    double clock_cost = (double)totals[0].elapsed / totals[0].traces;
    for (int i = 1; i < tracer_count; i++)
        fprintf(results, " %.2f", (totals[i].elapsed - clock_cost * totals[i].traces) / totals[i].frames);
    fputc('\n', results);
    fclose(results);
}
