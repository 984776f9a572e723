/* A server whose workers block all signals, and which checks that a report leaves no mark on it. */
#include "modes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "sandbox.h"

static atomic_int started, marks;
static atomic_bool is_over;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];
static pthread_t workers[4];
static pid_t spinner;

static void begin(const char *name)
{
    prctl(PR_SET_NAME, name);
    started++;
}

NOINLINE static void spins(void)
{
    spinner = gettid();
    begin(__func__);
    while (!is_over)
        continue;
}

NOINLINE static void locks(void)
{
    begin(__func__);
    pthread_mutex_lock(&lock);
}

NOINLINE static void reads(void)
{
    char byte;
    begin(__func__);
    marks += read(ends[0], &byte, 1) != 0;
}

/* Only x86 lets a tracer have this call start again. */
NOINLINE static void polls(void)
{
    struct epoll_event event = { .events = EPOLLIN };
    int set = epoll_create1(0);
    epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event);
    begin(__func__);
    while (epoll_wait(set, &event, 1, -1) != 1) {
#if defined __x86_64__ || defined __i386__
        marks++;
#endif
    }
}

static void mark(void)
{
    marks++;
}

static void mark_signal(int number UNUSED)
{
    marks++;
}

static void start_workers(void)
{
    void (*const jobs[])(void) = { spins, locks, reads, polls };
    sigset_t all, before;
    sigfillset(&all);
    REQUIRE(pipe(ends) == 0);
    pthread_mutex_lock(&lock);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    for (size_t at = 0; at < COUNT(jobs); at++)
        workers[at] = start_thread(jobs[at]);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    while (started < 4)
        usleep(1000);
    usleep(50000);
}

static void report_and_finish(void)
{
    int dumpable = prctl(PR_GET_DUMPABLE), descriptor = dup(0);
    close(descriptor);
    pthread_atfork(mark, mark, mark);
    signal(SIGCHLD, mark_signal);
    raise(SIGQUIT);
    raise(SIGQUIT);
    REQUIRE(waitpid(-1, NULL, __WALL | WNOHANG) == -1 && errno == ECHILD);
    REQUIRE(prctl(PR_GET_DUMPABLE) == dumpable && dup(0) == descriptor);
    is_over = true;
    close(ends[1]);
    pthread_mutex_unlock(&lock);
    for (size_t at = 0; at < COUNT(workers); at++)
        join_thread(workers[at]);
    REQUIRE(marks == 0);
}

static void plain(void)
{
    start_workers();
    report_and_finish();
}

static void as_another_user(void)
{
    REQUIRE(setgid(65534) == 0 && setuid(65534) == 0);
    plain();
}

static void undumpable(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    plain();
}

static void undumpable_as_another_user(void)
{
    REQUIRE(setgid(65534) == 0 && setuid(65534) == 0);
    undumpable();
}

static void sandboxed(void)
{
    start_workers();
    forbid(SYS_clone, SECCOMP_RET_KILL_PROCESS);
    forbid(SYS_ptrace, SECCOMP_RET_KILL_PROCESS);
    report_and_finish();
}

/* The parent traces the child's spinning thread. */
static void traced(void)
{
    int told[2], seized[2], status;
    REQUIRE(pipe(told) == 0 && pipe(seized) == 0);
    pid_t child = fork();
    if (child == 0) {
        start_workers();
        REQUIRE(write(told[1], &spinner, sizeof spinner) > 0 && read(seized[0], &status, 1) == 1);
        report_and_finish();
        _exit(0);
    }
    REQUIRE(read(told[0], &spinner, sizeof spinner) > 0);
    REQUIRE(ptrace(PTRACE_SEIZE, spinner, 0, 0) == 0 && write(seized[1], "", 1) == 1);
    REQUIRE(waitpid(spinner, &status, __WALL) == spinner);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static atomic_int received;

static void count(int number UNUSED)
{
    received++;
}

NOINLINE static void signals_itself(void)
{
    int sent = 0;
    for (started++; !is_over; sent++)
        pthread_kill(pthread_self(), SIGUSR1);
    marks += sent != received;
}

/* A thread is often stopped just as it is about to get a signal. */
static void loses_no_signal(void)
{
    signal(SIGUSR1, count);
    pthread_t thread = start_thread(signals_itself);
    while (!started)
        usleep(1000);
    for (int round = 0; round < 8; round++)
        raise(SIGQUIT);
    is_over = true;
    join_thread(thread);
    REQUIRE(marks == 0);
}

MODES(CASE(plain), CASE(as_another_user), CASE(undumpable), CASE(sandboxed), CASE(traced),
      CASE(undumpable_as_another_user), CASE(loses_no_signal))
