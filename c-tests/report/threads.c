/* Threads in each state that a report may find them in. Each is named after its function. */
#include "modes.h"

#include <stdatomic.h>
#include <sys/prctl.h>

static atomic_int started;
static atomic_bool is_over;

static void begin(const char *name, bool is_deaf)
{
    sigset_t all;
    sigfillset(&all);
    if (is_deaf)
        pthread_sigmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, name);
    started++;
}

NOINLINE static void spins(void)
{
    begin(__func__, false);
    while (!is_over)
        continue;
}

NOINLINE static void sleeps(void)
{
    begin(__func__, false);
    for (;;)
        pause();
}

NOINLINE static void sleeps_deaf(void)
{
    begin(__func__, true);
    for (;;)
        pause();
}

/* A request that was left pending would kill the process here. */
NOINLINE static void spins_deaf(void)
{
    sigset_t none;
    sigemptyset(&none);
    begin(__func__, true);
    while (!is_over)
        continue;
    pthread_sigmask(SIG_SETMASK, &none, NULL);
}

NOINLINE static void awaits_any(void)
{
    sigset_t all;
    int number;
    sigfillset(&all);
    begin(__func__, true);
    sigwait(&all, &number);
    _exit(number);
}

static pthread_t deaf;

static void start_all(void)
{
    start_thread(spins);
    start_thread(sleeps);
    start_thread(sleeps_deaf);
    /* An emulator's /proc tells of its own system calls, so it hides this wait. */
    if (getenv("WITHOUT_SIGWAIT"))
        started++;
    else
        start_thread(awaits_any);
    deaf = start_thread(spins_deaf);
    while (started < 5)
        usleep(1000);
}

static void crashes(void)
{
    start_all();
    fault();
}

static void quits(void)
{
    start_all();
    raise(SIGQUIT);
    is_over = true;
    join_thread(deaf);
    for (int number = SIGRTMIN; number < SIGRTMAX - 4; number++)
        CHECK_PTR(signal(number, SIG_DFL), SIG_DFL);
}

static void crashes_in_a_crowd(void)
{
    for (int count = 0; count < 300; count++)
        start_thread(sleeps);
    while (started < 300)
        usleep(1000);
    fault();
}

MODES(CASE(crashes), CASE(quits), CASE(crashes_in_a_crowd))
