/* A signal ends a process, or fails to, in the same way with reports and without. */
#include "modes.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <outwards.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static int number;
static sigset_t none;

static int status_of(pid_t child)
{
    int status;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 100 + WEXITSTATUS(status);
}

/* The signal that ends a child which does `act`, or else 100 more than its status. */
static int ending(void (*act)(void), bool is_first_process, bool reports)
{
    pid_t child = fork();
    if (child)
        return status_of(child) - 100;
    /* Without the right to a namespace, there is none. */
    if (is_first_process && unshare(CLONE_NEWPID) && unshare(CLONE_NEWUSER | CLONE_NEWPID))
        _exit(0);
    if ((child = fork()))
        _exit(status_of(child));
    dup2(open("reports", O_WRONLY | O_CREAT | O_TRUNC, 0600), 2);
    if (reports)
        REQUIRE(!outwards_report_on_signal(OUTWARDS_FATAL_SIGNALS) && !outwards_report_on_signal(number));
    act();
    _exit(0);
}

static void check_ending(void (*act)(void), bool is_first_process, int expected)
{
    CHECK_EQ(ending(act, is_first_process, false), expected);
    CHECK_EQ(ending(act, is_first_process, true), expected);
    int reports = open("reports", O_RDONLY);
    CHECK(lseek(reports, 0, SEEK_END) > 0);
    close(reports);
}

static void hold(void)
{
    sigset_t set = none;
    sigaddset(&set, number);
    sigprocmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), number);
}

static void in_ppoll(void) { hold(), ppoll(NULL, 0, NULL, &none); }
static void in_pselect(void) { hold(), pselect(0, NULL, NULL, NULL, NULL, &none); }
static void in_sigsuspend(void) { hold(), sigsuspend(&none); }
static void in_epoll(void) { hold(), epoll_pwait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, -1, &none); }

static void unblocked_only_while_waiting(void)
{
    void (*waits[])(void) = { in_ppoll, in_pselect, in_sigsuspend, in_epoll };
    int numbers[] = { SIGTERM, SIGXCPU, SIGABRT, SIGRTMIN + 1 };
    for (size_t at = 0; at < COUNT(waits); at++)
        for (size_t each = 0; each < 2; each++) {
            number = numbers[(at + each) % COUNT(numbers)];
            check_ending(waits[at], false, number);
        }
}

static void makes_a_forbidden_call(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT(code), code }) == 0);
    syscall(SYS_getppid);
}

static void traps(void) { __builtin_trap(); }
static void raises(void) { raise(number); }
#if defined __x86_64__ || defined __i386__
static void breaks(void) { __asm__ volatile("int3"); }
static void breaks_in_two_bytes(void) { __asm__ volatile(".byte 0xcd, 3"); }
#endif

static void as_the_first_process(void)
{
    number = SIGTERM;
    bool has_namespace = ending(raises, true, false) != 0;
    if (!has_namespace)
        say("no pid namespace can be made here, so these are ordinary processes");
    check_ending(raises, has_namespace, has_namespace ? 100 : SIGTERM);
    number = SIGSEGV;
    check_ending(raises, has_namespace, has_namespace ? 100 : SIGSEGV);
    check_ending(fault, has_namespace, SIGSEGV);
    check_ending(makes_a_forbidden_call, has_namespace, SIGSYS);
    check_ending(traps, has_namespace, ending(traps, has_namespace, false));
    check_ending(abort, has_namespace, ending(abort, has_namespace, false));
#if defined __x86_64__ || defined __i386__
    check_ending(breaks, has_namespace, SIGTRAP);
    check_ending(breaks_in_two_bytes, has_namespace, SIGTRAP);
#endif
}

MAIN(CASE(unblocked_only_while_waiting), CASE(as_the_first_process))
