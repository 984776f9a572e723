/* Services that take their signals themselves, and daemons that confine themselves. */
#include "modes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>

static sigset_t only(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

/* Leaves SIGQUIT pending. */
static void block_all_and_quit(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    kill(getpid(), SIGQUIT);
}

NOINLINE static void waits(void)
{
    sigset_t set = only(SIGQUIT);
    int number;
    block_all_and_quit();
    REQUIRE(sigwait(&set, &number) == 0 && number == SIGQUIT);
}

NOINLINE static void waits_for_particulars(void)
{
    sigset_t set = only(SIGQUIT);
    siginfo_t info;
    block_all_and_quit();
    REQUIRE(sigwaitinfo(&set, &info) == SIGQUIT && info.si_pid == getpid());
}

NOINLINE static void waits_for_another(void)
{
    sigset_t set = only(SIGTERM);
    int number;
    block_all_and_quit();
    kill(getpid(), SIGTERM);
    REQUIRE(sigwait(&set, &number) == 0 && number == SIGTERM);
}

NOINLINE static void waits_in_vain(void)
{
    sigset_t set = only(SIGTERM);
    struct timespec before, after, limit = { 0, 200000000 };
    block_all_and_quit();
    clock_gettime(CLOCK_MONOTONIC, &before);
    REQUIRE(sigtimedwait(&set, NULL, &limit) == -1 && errno == EAGAIN);
    clock_gettime(CLOCK_MONOTONIC, &after);
    REQUIRE((after.tv_sec - before.tv_sec) * 1000000000LL + after.tv_nsec - before.tv_nsec >= limit.tv_nsec);
}

static void wait_for_ever(void)
{
    sigset_t set = only(SIGTERM);
    int number;
    sigwait(&set, &number);
    abort();
}

/* The other thread has begun to wait before the program shows its interest in SIGQUIT. */
NOINLINE static void waits_in_two_threads(void)
{
    sigset_t all, set = only(SIGQUIT);
    int number;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_t other = start_thread(wait_for_ever);
    usleep(50000);
    REQUIRE(sigtimedwait(&set, NULL, &(struct timespec){ 0, 0 }) == -1);
    kill(getpid(), SIGQUIT);
    usleep(50000);
    REQUIRE(sigwait(&set, &number) == 0 && number == SIGQUIT);
    REQUIRE(pthread_cancel(other) == 0);
    join_thread(other);
}

NOINLINE static void reads_signals(void)
{
    sigset_t set = only(SIGQUIT);
    struct signalfd_siginfo records[2];
    int signals = signalfd(-1, &set, 0), ends[2];
    block_all_and_quit();
    REQUIRE(read(signals, records, sizeof records) == sizeof *records && records->ssi_signo == SIGQUIT);
    /* The same bytes under the same number are no signal. */
    REQUIRE(pipe(ends) == 0 && dup2(ends[0], signals) == signals);
    REQUIRE(write(ends[1], records, sizeof *records) == read(signals, records, sizeof records));
}

static int count_descriptors(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < 1024; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static void drop_user(void)
{
    REQUIRE(setgid(65534) == 0 && setuid(65534) == 0);
}

NOINLINE static void changes_user(void)
{
    for (int descriptor = 3; descriptor < 1024; descriptor++)
        close(descriptor);
    drop_user();
    REQUIRE(dup(0) == 3);
    fault();
}

NOINLINE static void changes_root(void)
{
    REQUIRE(chroot("empty") == 0 && chdir("/") == 0);
    fault();
}

NOINLINE static void forks_in_prison(void)
{
    REQUIRE(chroot("empty") == 0 && chdir("/") == 0);
    drop_user();
    if (fork() == 0)
        fault();
    wait(NULL);
}

static void reuses_every_descriptor(void)
{
    int data = open("data", O_WRONLY | O_APPEND | O_CREAT, 0600);
    drop_user();
    for (int descriptor = 3; descriptor < 1000; descriptor++)
        dup2(data, descriptor);
    fault();
}

static void counts_descriptors(void)
{
    int before = count_descriptors();
    drop_user();
    REQUIRE(count_descriptors() == before);
}

MODES(CASE(waits), CASE(waits_for_particulars), CASE(waits_for_another), CASE(waits_in_vain),
      CASE(waits_in_two_threads), CASE(reads_signals), CASE(changes_user), CASE(changes_root),
      CASE(forks_in_prison), CASE(reuses_every_descriptor), CASE(counts_descriptors))
