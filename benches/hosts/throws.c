/* usage: throws PLUGIN DEPTH first|warm|threads|processes [WORKERS]
 * A C program, as Python is, that prints the nanoseconds of a throw in a C++ plugin. Those of workers are real time. */
#include "support.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>

enum { MOST_WORKERS = 2, WORKERS_THROWS = 10000 };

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

static void *work(void *result)
{
    time_throws(WORKERS_THROWS);
    return result;
}

static double time_workers(int count, int are_processes)
{
    pthread_t threads[MOST_WORKERS];
    REQUIRE(count <= MOST_WORKERS);
    double start = nanoseconds(CLOCK_MONOTONIC);
    for (int i = 0, status; i < count; i++) {
        if (!are_processes)
            REQUIRE(pthread_create(&threads[i], NULL, work, NULL) == 0);
        else if ((status = fork()) == 0)
            _exit(work(NULL) != NULL);
        else
            REQUIRE(status > 0);
    }
    for (int i = 0, status; i < count; i++)
        REQUIRE(are_processes ? wait(&status) > 0 && status == 0 : pthread_join(threads[i], NULL) == 0);
    return (nanoseconds(CLOCK_MONOTONIC) - start) / count / WORKERS_THROWS;
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 4);
    throw_from = dlsym(dlopen(argv[1], RTLD_NOW), "throw_from");
    REQUIRE(throw_from);
    depth = atoi(argv[2]);
    double first = time_throws(1);
    if (!strcmp(argv[3], "first"))
        printf("%f\n", first);
    else if (!strcmp(argv[3], "warm"))
        printf("%f\n", warm());
    else
        printf("%f\n", time_workers(atoi(argv[4]), !strcmp(argv[3], "processes")));
}
