//go:build cgo

#include "_cgo_export.h"
#include "stacks.h"

#include <pthread.h>
#include <unistd.h>

void print_trace(void)
{
    outwards_frame frames[200];
    size_t count;
    int end = outwards_trace(NULL, frames, 200, &count);
    print_stack(NULL, frames, count, end);
}

void call_back(void)
{
    called_back();
    __asm__ volatile("");
}

void fault(void)
{
    volatile int *volatile nowhere = NULL;
    *nowhere = 1;
}

void wait_in_c(void)
{
    printf("ready %d\n", getpid());
    fflush(stdout);
    for (;;)
        pause();
}

static void *in_new_thread(void *unused)
{
    call_back();
    return unused;
}

void on_new_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, in_new_thread, NULL) == 0)
        pthread_join(thread, NULL);
}
