/* usage: measure LIBRARY INTERFACE WORKLOAD
 *
 * Prints the nanoseconds a frame and the frames a trace. Only the call that takes the trace is
 * timed, less the time of an empty call; each trace is then compared with the return addresses that
 * were recorded on the way down. The figure is the median of the means of short batches. */
#include "bench.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>

enum { BATCHES = 51, BATCH_NS = 1000 * 1000, WARM_UP_NS = 30 * BATCH_NS, MAX_THREADS = 2 };

static const struct workload {
    const char *name;
    int fixed;                    /* the outer frames, the same in every trace */
    int least_drawn, most_drawn;  /* the inner frames, drawn anew for each trace */
    bool threads, signal, plugin, cold;
} workloads[] = {
    { "hot", .fixed = 32 },
    { "prefix", .fixed = 24, .least_drawn = 4, .most_drawn = 12 },
    { "wide", .least_drawn = 32, .most_drawn = 32 },
    { "threads", .fixed = 32, .threads = true },
    { "signal", .fixed = 32, .signal = true },
    { "plugin", .fixed = 32, .plugin = true },
    { "cold", .fixed = 32, .cold = true },
    { "depth-40", .fixed = 40 },
    { "depth-400", .fixed = 400 },
    { "depth-4000", .fixed = 4000 },
}, *workload;

static const struct interface *interface;
static route_step *const *pool = functions;
static pthread_barrier_t all_started;
static atomic_int still_measuring;

struct worker {
    struct route route;
    int (*trace)(void **frames, int capacity);
    void *frames[CAPACITY];
    int count;
    int64_t elapsed;
    uint64_t random;
    double ns_per_frame, frames_per_trace;
};
static __thread struct worker *self;

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static NOINLINE int trace_nothing(UNUSED void **frames, UNUSED int capacity)
{
    return 0;
}

static int trace_with_set_up(void **frames, int capacity)
{
    if (interface->start_thread)
        interface->start_thread();
    return interface->trace(frames, capacity);
}

static void time_trace(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    struct worker *worker = self;
    int64_t start = now();
    worker->count = worker->trace(worker->frames, CAPACITY);
    worker->elapsed = now() - start;
}

static NOINLINE void last_step(struct route *route, int depth)
{
    route->returns[depth] = RETURN_ADDRESS();
    if (workload->signal) /* raise() would hide the frame pointer */
        syscall(SYS_kill, getpid(), SIGUSR1);
    else
        time_trace(0, NULL, NULL);
}

static void verify(int depth)
{
    int at = find_frame(self->frames, self->count,
                        (char *)self->route.returns[depth] - interface->shortfall);
    CHECK(at >= 0 && at + depth < self->count);
    for (int i = 0; i <= depth; i++)
        CHECK_PTR((char *)self->frames[at + i] + interface->shortfall,
                  self->route.returns[depth - i]);
    CHECK(find_frame(self->frames, self->count, (char *)outermost_return - interface->shortfall) >
          at + depth);
}

struct mean {
    double ns, frames;
};

/* Takes at least one trace, and more until the time has passed. */
static NOINLINE struct mean run_batch(int (*trace)(void **, int), int64_t duration)
{
    struct route *route = &self->route;
    struct mean sum = { 0, 0 };
    int64_t end = now() + duration, traces = 0;
    self->trace = trace;
    do {
        int choices = workload->most_drawn - workload->least_drawn + 1;
        int depth = workload->fixed + workload->least_drawn + next_random(&self->random) % choices;
        for (int i = workload->fixed; i < depth; i++)
            route->steps[i] = pool[next_random(&self->random) % FUNCTIONS];
        route->steps[depth] = last_step;
        memset(self->frames, 0, self->count * sizeof(void *));
        route->steps[0](route, 0);
        if (trace != trace_nothing)
            verify(depth);
        sum.ns += self->elapsed;
        sum.frames += self->count;
        traces++;
    } while (now() < end);
    return (struct mean){ sum.ns / traces, sum.frames / traces };
}

static int compare(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return a < b ? -1 : a > b;
}

static void measure_warm(void)
{
    if (interface->start_thread)
        interface->start_thread();
    pthread_barrier_wait(&all_started);
    self->frames_per_trace = run_batch(interface->trace, WARM_UP_NS).frames;
    double figures[BATCHES];
    for (int i = 0; i < BATCHES; i++) {
        struct mean empty = run_batch(trace_nothing, BATCH_NS / 10);
        struct mean full = run_batch(interface->trace, BATCH_NS);
        figures[i] = (full.ns - empty.ns) / full.frames;
    }
    qsort(figures, BATCHES, sizeof *figures, compare);
    self->ns_per_frame = figures[BATCHES / 2];
    for (still_measuring--; still_measuring > 0;)
        run_batch(interface->trace, 0);
}

static void measure_cold(void)
{
    run_batch(trace_nothing, 0); /* the benchmark's own pages are not the subject's cost */
    struct mean first = run_batch(trace_with_set_up, 0);
    self->frames_per_trace = first.frames;
    self->ns_per_frame = first.ns / first.frames;
}

static NOINLINE void *work(void *worker)
{
    self = worker;
    outermost_return = RETURN_ADDRESS();
    for (int i = 0; i < workload->fixed; i++)
        self->route.steps[i] = pool[next_random(&self->random) % FUNCTIONS];
    if (workload->cold)
        measure_cold();
    else
        measure_warm();
    return NULL;
}

int main(int argc, char **argv)
{
    static struct worker workers[MAX_THREADS];
    REQUIRE(argc == 4);
    for (size_t i = 0; i < COUNT(workloads); i++)
        if (strcmp(workloads[i].name, argv[3]) == 0)
            workload = &workloads[i];
    REQUIRE(workload);
    interface = open_interface(argv[2], argv[1]);
    if (workload->plugin) {
        char path[4096];
        snprintf(path, sizeof path, "%s.so", argv[0]);
        pool = load_symbol(path, "functions", NULL);
    }
    if (workload->signal) {
        use_signal_stack(1 << 20);
        on_signal(SIGUSR1, time_trace);
    }

    int count = workload->threads ? MAX_THREADS : 1;
    pthread_t others[MAX_THREADS];
    still_measuring = count;
    pthread_barrier_init(&all_started, NULL, count);
    for (int i = 1; i < count; i++)
        REQUIRE(pthread_create(&others[i], NULL, work, &workers[i]) == 0);
    work(&workers[0]);
    double sum = workers[0].ns_per_frame;
    for (int i = 1; i < count; i++) {
        join_thread(others[i]);
        sum += workers[i].ns_per_frame;
    }
    printf("%f %f\n", sum / count, workers[0].frames_per_trace);
    return 0;
}
