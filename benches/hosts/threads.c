/* Prints the nanoseconds that it takes to start a thread and join it. */
#include "support.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>

enum { BATCHES = 20, THREADS = 500 };

static void *nothing(void *argument)
{
    return argument;
}

int main(void)
{
    /* Waking another processor takes longer than all else, and varies. */
    cpu_set_t one = { 0 };
    CPU_SET(sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
    clock_t least = 0;
    for (int batch = 0; batch < BATCHES; batch++) {
        clock_t start = clock();
        for (int i = 0; i < THREADS; i++) {
            pthread_t thread;
            REQUIRE(pthread_create(&thread, NULL, nothing, NULL) == 0);
            REQUIRE(pthread_join(thread, NULL) == 0);
        }
        clock_t time = clock() - start;
        least = batch == 0 || time < least ? time : least;
    }
    printf("%f\n", 1e9 * least / CLOCKS_PER_SEC / THREADS);
}
