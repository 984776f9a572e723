/* Dumps core with threads in a system call, in a signal handler and in a loop. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static sem_t ready;

KEPT void sleeps(int depth)
{
    if (depth > 0)
        sleeps(depth - 1);
    sem_post(&ready);
    while (pause())
        ;
}

KEPT void handles(int number)
{
    sleeps(number % 2);
}

KEPT int spins(const void *a, const void *b)
{
    static volatile int forever = 1;
    sem_post(&ready);
    while (forever)
        ;
    return a < b;
}

KEPT void *runs(void *kind)
{
    int pair[2] = { 0 };
    if (kind == (void *)0)
        sleeps(5);
    else if (kind == (void *)1)
        raise(SIGUSR1);
    else
        qsort(pair, 2, sizeof *pair, spins);
    return NULL;
}

KEPT void crashes(volatile int *nowhere)
{
    *nowhere = 1;
}

int main(int argc, char **argv)
{
    sem_init(&ready, 0, 0);
    signal(SIGUSR1, handles);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    for (long kind = 0; kind < 3; kind++) {
        pthread_t thread;
        pthread_create(&thread, &small, runs, (void *)kind);
        sem_wait(&ready);
    }
    crashes((int *)argv[argc]);
    return 1;
}
