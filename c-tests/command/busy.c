/* usage: busy MILLISECONDS
 * A thread and a child each spend so much processor time beneath an inlined call and an odd name. */
#include "support.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

static long milliseconds;

static inline __attribute__((always_inline)) void inlined_loop(void)
{
    for (volatile int i = 0; i < 200000; i++) {
    }
}

NOINLINE void renamed_to_markup(void)
{
    for (struct timespec used = { 0 }; used.tv_sec * 1000 + used.tv_nsec / 1000000 < milliseconds;) {
        inlined_loop();
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
}

static NOINLINE void *in_thread(void *unused)
{
    renamed_to_markup();
    return unused;
}

static NOINLINE void in_child(void)
{
    renamed_to_markup();
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    milliseconds = atol(argv[1]);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        in_child();
        return 0;
    }
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, in_thread, NULL) == 0);
    FILE *file = fopen("pid.new", "w");
    REQUIRE(file && fprintf(file, "%d", getpid()) > 0 && fclose(file) == 0);
    REQUIRE(rename("pid.new", "pid") == 0);
    pthread_join(thread, NULL);
    waitpid(child, NULL, 0);
    return 3;
}
