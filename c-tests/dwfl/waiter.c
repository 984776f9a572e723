/* usage: waiter THREADS DEPTH [untabled]
 *
 * Threads wait at the end of DEPTH calls, the main one in a signal handler. Then the file "pid"
 * appears. With `untabled`, each stack has such a frame, which beyond_untabled has called. */
#include "support.h"
#include "untabled.h"

#include <stdio.h>
#include <sys/prctl.h>

#ifdef LARGE
/* As many functions as a large program has. */
__asm__(".pushsection .text\n"
        ".macro filler\n"
        ".type filler_\\@, @function\n"
        "filler_\\@: ret\n"
        ".size filler_\\@, 1\n"
        ".endm\n"
        ".rept 20000\n"
        "filler\n"
        ".endr\n"
        ".popsection");
#endif

static int depth;
static bool has_untabled;
static pthread_barrier_t arrival;

static inline __attribute__((always_inline)) void inlined_wait(void)
{
    for (;;)
        pause();
}

static void wait_in_handler(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    FILE *file = fopen("pid.new", "w");
    REQUIRE(file && fprintf(file, "%d", getpid()) > 0 && fclose(file) == 0);
    REQUIRE(rename("pid.new", "pid") == 0);
    inlined_wait();
}

static NOINLINE void arrive(void)
{
    pthread_barrier_wait(&arrival);
    if (gettid() == getpid())
        raise(SIGUSR1);
    inlined_wait();
}

static NOINLINE void beyond_untabled(void)
{
    untabled(arrive);
    __asm__ volatile("");
}

static NOINLINE void descend(int left)
{
    if (left > 0)
        descend(left - 1);
    else if (has_untabled)
        beyond_untabled();
    else
        arrive();
    __asm__ volatile("");
}

static void *work(UNUSED void *unused)
{
    descend(depth);
    return NULL;
}

int main(int argc, char **argv)
{
    int threads = atoi(argv[1]);
    pthread_t thread;
    pthread_attr_t small;
    depth = atoi(argv[2]);
    has_untabled = argc > 3;
    /* It fails where there is no Yama to ask. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    on_signal(SIGUSR1, wait_in_handler);
    pthread_barrier_init(&arrival, NULL, threads);
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    while (--threads > 0)
        REQUIRE(pthread_create(&thread, &small, work, NULL) == 0);
    work(NULL);
}
