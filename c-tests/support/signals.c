/* Handlers, signal stacks and sampling. */
#include "support.h"

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>

#if defined __x86_64__
#define IP gregs[REG_RIP]
#define SP gregs[REG_RSP]
#elif defined __i386__
#define IP gregs[REG_EIP]
#define SP gregs[REG_ESP]
#elif defined __aarch64__
#define IP pc
#define SP sp
#elif defined __arm__
#define IP arm_pc
#define SP arm_sp
#elif defined __powerpc64__
#define IP gp_regs[32]
#define SP gp_regs[1]
#elif defined __powerpc__
#define IP uc_regs->gregs[32]
#define SP uc_regs->gregs[1]
#elif defined __s390x__
#define IP psw.addr
#define SP gregs[15]
#elif defined __riscv
#define IP __gregs[0]
#define SP __gregs[2]
#endif

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

void *context_ip(const void *context)
{
    return (void *)(uintptr_t)((const ucontext_t *)context)->uc_mcontext.IP;
}

void *context_sp(const void *context)
{
    return (void *)(uintptr_t)((const ucontext_t *)context)->uc_mcontext.SP;
}

void on_signal(int number, signal_handler *handler)
{
    struct sigaction action = { .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART };
    action.sa_sigaction = handler;
    REQUIRE(sigaction(number, &action, NULL) == 0);
}

char *use_signal_stack(size_t size)
{
    char *low = map_guarded(size);
    REQUIRE(sigaltstack(&(stack_t){ .ss_sp = low, .ss_size = size }, NULL) == 0);
    return low;
}

static __thread timer_t timer;
static __thread void (*volatile sampler)(void *context);

/* The timer fires once, so that the thread makes progress however slow a sample is. */
static void schedule_sample(void)
{
    struct itimerspec soon = { .it_value = { .tv_nsec = 100 * 1000 } };
    REQUIRE(timer_settime(timer, 0, &soon, NULL) == 0);
}

static void take_sample(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
    int saved = errno;
    if (sampler) {
        sampler(context);
        schedule_sample();
    }
    errno = saved;
}

void start_sampling(void (*sample)(void *context))
{
    struct sigevent event = { .sigev_signo = SIGPROF, .sigev_notify = SIGEV_THREAD_ID };
    event.sigev_notify_thread_id = syscall(SYS_gettid);
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    on_signal(SIGPROF, take_sample);
    sampler = sample;
    schedule_sample();
}

void stop_sampling(void)
{
    sampler = NULL;
    REQUIRE(timer_delete(timer) == 0);
}
