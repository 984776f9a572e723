/* Spends known amounts of processor time: on the main thread, on another and in a child. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static __attribute__((noinline)) void spin(clock_t milliseconds)
{
    struct timespec time;
    do {
        for (volatile int i = 0; i < 100000; i++)
            ;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    } while (time.tv_sec * 1000 + time.tv_nsec / 1000000 < milliseconds);
}

void *in_thread(void *unused)
{
    spin(600);
    return unused;
}

__attribute__((noinline)) void in_child(void)
{
    spin(200);
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    spin(200);
    pthread_join(thread, NULL);
    if (fork() == 0) {
        in_child();
        exit(0);
    }
    wait(NULL);
    return chdir("/");
}
