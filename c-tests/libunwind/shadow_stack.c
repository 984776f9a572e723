/* A resumed frame must find the shadow stack as it left it. */
#include <sys/syscall.h>

#include "shadow_tracer.h"
#include "walk.h"

static volatile int frames_to_leave;

NOINLINE static void leave(void)
{
    CURSOR_HERE;
    for (int count = frames_to_leave; count; count--)
        CHECK_EQ(unw_step(&cursor), 1);
    unw_resume(&cursor);
    CHECK(false);
}

NOINLINE static void descend(int levels, void (*function)(void))
{
    levels ? descend(levels - 1, function) : function();
    CHECK(false);
}

static void leaves_calls(void)
{
    frames_to_leave = 5;
    descend(3, leave);
}

static void leave_handler(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    leave();
    CHECK(false);
}

NOINLINE static void signal_self(void)
{
    long result = SYS_kill, process = getpid();
    __asm__ volatile("syscall" : "+a"(result) : "D"(process), "S"(SIGUSR1) : "rcx", "r11", "memory");
}

static void leaves_a_handler(void)
{
    on_signal(SIGUSR1, leave_handler);
    frames_to_leave = 3;
    signal_self();
    frames_to_leave = 6;
    descend(1, signal_self);
}

static unw_context_t saved;

static void go_back(void)
{
    int (*set_context)(unw_context_t *) = unw_tdep_setcontext;
    set_context(&saved);
}

static void sets_a_context(void)
{
    volatile bool has_left = false;
    unw_getcontext(&saved);
    if (!has_left) {
        has_left = true;
        *(volatile char *)__builtin_alloca(frames_to_leave + 64) = 0;
        descend(2, go_back);
    }
}

static void resuming_pops_abandoned_calls(void) { with_shadow_stack(leaves_calls); }
static void resuming_pops_a_signals_token(void) { with_shadow_stack(leaves_a_handler); }
static void setting_a_context_pops_too(void) { with_shadow_stack(sets_a_context); }

MAIN(CASE(resuming_pops_abandoned_calls), CASE(resuming_pops_a_signals_token), CASE(setting_a_context_pops_too))
