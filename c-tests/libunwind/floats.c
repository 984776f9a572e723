/* Floating-point registers in cursors. */
#include <libunwind-ptrace.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "walk.h"

/* KEPT is a register that calls preserve, and LOAD and STORE move it to and from a double. */
#if defined __aarch64__
enum { KEPT = UNW_AARCH64_V9 };
#define LOAD(from) __asm__ volatile("ldr d9, %0" : : "m"(from) : "d9")
#define STORE(to) __asm__ volatile("str d9, %0" : "=m"(to))
#elif defined __riscv
enum { KEPT = UNW_RISCV_F19 };
#define LOAD(from) __asm__ volatile("fld fs3, %0" : : "m"(from) : "fs3")
#define STORE(to) __asm__ volatile("fsd fs3, %0" : "=m"(to))
#elif defined __s390x__
enum { KEPT = UNW_S390X_F9 };
#define LOAD(from) __asm__ volatile("ld %%f9, %0" : : "Q"(from) : "f9")
#define STORE(to) __asm__ volatile("std %%f9, %0" : "=Q"(to))
#elif defined __powerpc__
#ifdef __powerpc64__
enum { KEPT = UNW_PPC64_F30 };
#else
enum { KEPT = UNW_PPC32_F30 };
#endif
#define LOAD(from) __asm__ volatile("lfd 30, 0(%0)" : : "b"(&(from)), "m"(from) : "fr30")
#define STORE(to) __asm__ volatile("stfd 30, 0(%1)" : "=m"(to) : "b"(&(to)))
#elif defined __i386__
/* No call preserves one, but nothing here changes this. */
enum { KEPT = UNW_X86_XMM5 };
#define LOAD(from) __asm__ volatile("movq %0, %%xmm5" : : "m"(from))
#define STORE(to) __asm__ volatile("movq %%xmm5, %0" : "=m"(to))
#endif

#ifdef LOAD
static const double values[] = { 1.5, 2.5, 3.5 };

static double get(unw_cursor_t *cursor)
{
    unw_fpreg_t value;
    double low;
    CHECK_EQ(unw_get_fpreg(cursor, KEPT, &value), 0);
    memcpy(&low, &value, sizeof low);
    return low;
}

static void set(unw_cursor_t *cursor, double low)
{
    unw_fpreg_t value;
    memset(&value, 0, sizeof value);
    memcpy(&value, &low, sizeof low);
    CHECK_EQ(unw_set_fpreg(cursor, KEPT, value), 0);
    CHECK(get(cursor) == low);
}

static void step_to(unw_cursor_t *cursor, const char *function)
{
    for (char name[64] = ""; strcmp(name, function);) {
        CHECK_EQ(unw_step(cursor), 1);
        unw_get_proc_name(cursor, name, sizeof name, NULL);
    }
}

/* Returns what is in the register after the call. */
static NOINLINE double outer(void (*callee)(void))
{
    double after;
    LOAD(values[0]);
    callee();
    STORE(after);
    return after;
}

static bool resumes;

static void change_outer(unw_cursor_t *cursor)
{
    step_to(cursor, "outer");
    CHECK(get(cursor) == values[0]);
    set(cursor, 9.25);
    if (resumes)
        CHECK_EQ(unw_resume(cursor), 1);
}

static void check_change(void (*callee)(void))
{
    resumes = false;
    CHECK(outer(callee) == 9.25);
    resumes = true;
    CHECK(outer(callee) == 9.25);
}

static void handle(UNUSED int number, UNUSED siginfo_t *info, void *interrupted)
{
    LOAD(values[1]);
    CURSOR_HERE;
    unw_cursor_t direct;
    CHECK_EQ(unw_init_local2(&direct, interrupted, UNW_INIT_SIGNAL_FRAME), 0);
    step_to(&direct, "outer");
    CHECK(get(&direct) == values[0]);
    change_outer(&cursor);
}

static void raise_signal(void)
{
    raise(SIGUSR1);
}

static void in_a_signal_frame(void)
{
    on_signal(SIGUSR1, handle);
    check_change(raise_signal);
}

#ifndef __i386__
static NOINLINE void inner(void)
{
    LOAD(values[2]);
    CURSOR_HERE;
    CHECK(get(&cursor) == values[2]);
    step_to(&cursor, "middle");
    CHECK(get(&cursor) == values[1]);
    change_outer(&cursor);
}

static NOINLINE void middle(void)
{
    LOAD(values[1]);
    inner();
}

static void saved_by_callees(void)
{
    check_change(middle);
}

/* The register is only in the context, so only resuming can deliver it. */
static NOINLINE void resume_with_another_value(void)
{
    CURSOR_HERE;
    CHECK_EQ(unw_step(&cursor), 1);
    set(&cursor, 7.75);
    CHECK_EQ(unw_resume(&cursor), 1);
}

static void in_the_context(void)
{
    CHECK(outer(resume_with_another_value) == 7.75);
}
#define WITH_PRESERVED CASE(saved_by_callees), CASE(in_the_context),
#else
#define WITH_PRESERVED
#endif

static void stop(void)
{
    kill(getpid(), SIGSTOP);
}

static void of_a_traced_thread(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) != 0 || outer(stop) != 9.25);
    REQUIRE(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
    unw_cursor_t cursor;
    CHECK_EQ(unw_init_remote(&cursor, unw_create_addr_space(&_UPT_accessors, 0), _UPT_create(child)), 0);
    change_outer(&cursor);
    REQUIRE(ptrace(PTRACE_DETACH, child, 0, 0) == 0);
    check_child(child);
}
#define WITH_FLOATS WITH_PRESERVED CASE(in_a_signal_frame), CASE(of_a_traced_thread),
#else
#define WITH_FLOATS
#endif

static void other_registers_are_refused(void)
{
    CURSOR_HERE;
    unw_fpreg_t value;
    memset(&value, 0, sizeof value);
    for (int number = 0; number <= UNW_REG_LAST; number++) {
#ifdef LOAD
        if (unw_is_fpreg(number))
            continue;
#endif
        CHECK_EQ(unw_get_fpreg(&cursor, number, &value), -UNW_EBADREG);
        CHECK_EQ(unw_set_fpreg(&cursor, number, value), -UNW_EBADREG);
    }
}

MAIN(WITH_FLOATS CASE(other_registers_are_refused))
