/* usage: throws PLUGIN DEPTH first|warm|THREADS
 * A C program, as Python is, that prints the nanoseconds of a throw in a C++ plugin. Those of threads are real time. */
#include "support.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static int (*throw_from)(int), depth;

static double nanoseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static double time_throws(int count)
{
    double start = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < count; i++)
        REQUIRE(throw_from(depth) == 1);
    return (nanoseconds(CLOCK_THREAD_CPUTIME_ID) - start) / count;
}

static double warm(void)
{
    double least = time_throws(500);
    for (int batch = 1; batch < 10; batch++) {
        double time = time_throws(500);
        least = time < least ? time : least;
    }
    return least;
}

static void *work(void *count)
{
    for (long done = 1; throw_from(depth) == 1; done++)
        atomic_store_explicit((atomic_long *)count, done, memory_order_relaxed);
    abort();
}

/* The best of many short spans, since few have both processors to themselves. */
static double time_threads(int count)
{
    static struct {
        _Alignas(128) atomic_long throws;
    } threads[2];
    REQUIRE(count <= 2);
    for (int i = 0; i < count; i++)
        REQUIRE(pthread_create(&(pthread_t){ 0 }, NULL, work, &threads[i].throws) == 0);
    double least = INFINITY;
    for (int span = 0; span < 400; span++) {
        double start = nanoseconds(CLOCK_MONOTONIC);
        long before = threads[0].throws + threads[1].throws;
        usleep(3000);
        long throws = threads[0].throws + threads[1].throws - before;
        double time = (nanoseconds(CLOCK_MONOTONIC) - start) / throws;
        least = time < least ? time : least;
    }
    return least;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    throw_from = dlsym(dlopen(argv[1], RTLD_NOW), "throw_from");
    REQUIRE(throw_from);
    depth = atoi(argv[2]);
    double first = time_throws(1);
    if (!strcmp(argv[3], "first"))
        printf("%f\n", first);
    else if (!strcmp(argv[3], "warm"))
        printf("%f\n", warm());
    else
        printf("%f\n", time_threads(atoi(argv[3])));
    /* The threads are still throwing, so no library may be finalised. */
    _exit(fflush(stdout));
}
