/* Traces under system-call filters. */
#include "tracer.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <outwards.h>
#include <outwards/libdw.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void filter(const int *calls, size_t count, uint32_t if_listed, uint32_t otherwise)
{
    struct sock_filter code[64], *next = code;
    *next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    for (size_t i = 0; i < count; i++) {
        *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i], 0, 1);
        *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, if_listed);
    }
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, otherwise);
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ next - code, code }) == 0);
}

static void report_call(UNUSED int number, siginfo_t *info, UNUSED void *context)
{
    say("a warm trace made system call %d", info->si_syscall);
    _exit(1);
}

static relay_function *relay;
static LibdwSession *session;
static pid_t self;

static void take_traces(void)
{
    check_here();
    check_relay(relay);
    Backtrace *trace = libdwGetBacktrace(session);
    CHECK(trace);
    backtraceFree(trace);
}

static void take_traces_in_handler(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    take_traces();
}

static void signal_self(void)
{
    kill(self, SIGUSR1);
}

static void check_warm(void (*work)(void))
{
    static const int allowed[] = { SYS_exit_group, SYS_write, SYS_kill, SYS_rt_sigreturn };
    relay = load_symbol("./bare.so", "relay", NULL);
    session = libdwInit();
    self = getpid();
    on_signal(SIGSYS, report_call);
    on_signal(SIGUSR1, take_traces_in_handler);
    /* One call site serves all rounds, so the later ones meet no new address. */
    for (volatile int round = 0; round < 100; round++) {
        if (round == 1)
            filter(allowed, COUNT(allowed), SECCOMP_RET_ALLOW, SECCOMP_RET_TRAP);
        work();
    }
    _exit(0);
}

static void warm_on_main_thread(void)
{
    check_warm(take_traces);
}

static void warm_on_other_thread(void)
{
    join_thread(start_thread(warm_on_main_thread));
}

static void warm_in_handler(void)
{
    check_warm(signal_self);
}

static void warm_on_signal_stack(void)
{
    use_signal_stack(64 << 10);
    check_warm(signal_self);
}

static void trace_in_sandbox(uint32_t refusal)
{
    static const int refused[] = {
        SYS_openat, SYS_readlinkat, SYS_statx, SYS_pipe2, SYS_process_vm_readv, SYS_memfd_create,
#ifdef SYS_open
        SYS_open, SYS_readlink, SYS_pipe,
#endif
    };
    relay = load_symbol("./bare.so", "relay", NULL);
    self = getpid();
    filter(refused, COUNT(refused), refusal, SECCOMP_RET_ALLOW);
    session = libdwPoolTake();
    take_traces();
    join_thread(start_thread(take_traces));
    use_signal_stack(64 << 10);
    on_signal(SIGUSR1, take_traces_in_handler);
    signal_self();
}

static void files_and_pipes_refused(void)
{
    trace_in_sandbox(SECCOMP_RET_ERRNO | EPERM);
}

static void files_and_pipes_fatal(void)
{
    trace_in_sandbox(SECCOMP_RET_KILL_PROCESS);
}

/* Refuses rt_sigprocmask with an invalid action, whatever its pointer, as qemu-user 6.2 does. */
static void refuse_invalid_actions(int error)
{
    enum { LOW_HALF = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0 };
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigprocmask, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + LOW_HALF),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, SIG_SETMASK, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT(code), code }) == 0);
}

static void trace_new_stacks(void)
{
    outwards_registers registers = { .mask = 15ULL << OUTWARDS_REGISTER_LINK };
    registers.values[OUTWARDS_REGISTER_IP] = (uintptr_t)chain_address(0);
    registers.values[OUTWARDS_REGISTER_SP] = (uintptr_t)map_guarded(64 << 10) + (64 << 10);
    registers.values[OUTWARDS_REGISTER_FP] = registers.values[OUTWARDS_REGISTER_SP];
    outwards_frame frames[8];
    size_t count;
    check_here();
    CHECK(outwards_trace_registers(NULL, &registers, NULL, frames, COUNT(frames), &count) > 0);
    CHECK_EQ(count, 1);
}

static void usual_probe_refused(void)
{
    static const int errors[] = { EINVAL, EFAULT, EPERM, ENOSYS, 0 };
    for (size_t i = 0; i < COUNT(errors); i++) {
        pid_t child = fork();
        if (child == 0) {
            filter((int[]){ SYS_process_vm_readv }, 1, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
            refuse_invalid_actions(errors[i]);
            join_thread(start_thread(trace_new_stacks));
            _exit(0);
        }
        check_child(child);
    }
}

static void trace_with_two_probes_refused(void)
{
    filter((int[]){ SYS_rt_sigprocmask, SYS_futex }, 2, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
    trace_new_stacks();
}

static void two_probes_refused(void)
{
    join_thread(start_thread(trace_with_two_probes_refused));
}

MAIN(CASE(usual_probe_refused), CASE(two_probes_refused), CASE(warm_on_main_thread), CASE(warm_on_other_thread), CASE(warm_in_handler),
     CASE(warm_on_signal_stack), CASE(files_and_pipes_refused), CASE(files_and_pipes_fatal))
