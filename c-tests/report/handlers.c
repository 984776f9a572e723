/* Programs with handlers of their own. With REPORT set, each turns reports on at some point, and
 * must otherwise do just what it does without. */
#include "modes.h"
#include "turn_on.h"

#include <dlfcn.h>
#include <errno.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static void tell(const char *text)
{
    REQUIRE(write(STDOUT_FILENO, text, strlen(text)) > 0);
}

static struct sigaction install(int number, signal_handler *handler, int flags)
{
    struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags }, old;
    sigaddset(&action.sa_mask, SIGWINCH);
    REQUIRE(sigaction(number, &action, &old) == 0);
    return old;
}

/* Tells what the handler can see of how it was called. */
static void describe(int number, siginfo_t *info)
{
    sigset_t mask;
    char line[100];
    sigprocmask(SIG_BLOCK, NULL, &mask);
    snprintf(line, sizeof line, "handler: signal %d, code %d, wild %d, blocked %d%d%d\n", number,
             info->si_code, info->si_addr == wild, sigismember(&mask, number),
             sigismember(&mask, SIGWINCH), sigismember(&mask, SIGTERM));
    tell(line);
}

#define HANDLER(name, body)                                             \
    static void name(int number, siginfo_t *info, void *context UNUSED) \
    {                                                                   \
        describe(number, info);                                         \
        body;                                                           \
    }
#define EARLIER(name, flags, body)               \
    HANDLER(on_##name, body)                     \
    static void name(void)                       \
    {                                            \
        install(SIGSEGV, on_##name, flags);      \
        turn_on(OUTWARDS_FATAL_SIGNALS);         \
        fault();                                 \
    }

EARLIER(exits_at_once, 0, _exit(42))
EARLIER(exits, 0, exit(43))
EARLIER(aborts, 0, abort())
EARLIER(resets, 0, signal(number, SIG_DFL))
EARLIER(resets_and_raises, 0, signal(number, SIG_DFL); raise(number))
EARLIER(resets_and_raises_at_once, SA_NODEFER, signal(number, SIG_DFL); raise(number))
EARLIER(resets_and_kills, SA_NODEFER, signal(number, SIG_DFL); kill(getpid(), number))
EARLIER(is_one_shot, SA_RESETHAND, (void)0)
EARLIER(is_one_shot_and_raises, SA_RESETHAND | SA_NODEFER, raise(number))
EARLIER(exits_quickly, 0, quick_exit(44))
EARLIER(exits_by_system_call, 0, syscall(SYS_exit_group, 45))
EARLIER(kills_itself, 0, kill(getpid(), SIGKILL))
EARLIER(terminates_itself, 0, raise(SIGTERM))
EARLIER(resets_and_signals_thread, 0, signal(number, SIG_DFL); pthread_kill(pthread_self(), number))
EARLIER(resets_by_system_call, 0, syscall(SYS_rt_sigaction, number, (long[8]){ 0 }, NULL, 8))
EARLIER(traps, 0, __builtin_trap())
EARLIER(starts_over, 0, execl("/bin/sh", "sh", "-c", "exit 46", (char *)NULL))
EARLIER(forks_a_helper, 0, if (!fork()) _exit(0); wait(NULL); _exit(47))

static void sleep_for_ever(void)
{
    for (;;)
        pause();
}

/* The signal is blocked in the handler, so the kernel gives it to the other thread. */
static void kills_through_another_thread(void)
{
    start_thread(sleep_for_ever);
    install(SIGSEGV, on_resets_and_kills, 0);
    turn_on(OUTWARDS_FATAL_SIGNALS);
    fault();
}

/* Inlined, it could take the address of `signal` before the library is loaded. */
__attribute__((noinline)) static void reset_all(void)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
}

static void resets_every_signal(void)
{
    turn_on(OUTWARDS_FATAL_SIGNALS);
    reset_all();
    fault();
}

HANDLER(only_tell, (void)0)

static void returns_to_abort(void)
{
    install(SIGABRT, only_tell, 0);
    turn_on(OUTWARDS_FATAL_SIGNALS);
    raise(SIGABRT);
    tell("a handler may survive raise\n");
    abort();
}

static void ignores(void)
{
    signal(SIGSEGV, SIG_IGN);
    turn_on(OUTWARDS_FATAL_SIGNALS);
    raise(SIGSEGV);
    tell("ignored\n");
    fault();
}

static void ignores_abort(void)
{
    signal(SIGABRT, SIG_IGN);
    turn_on(OUTWARDS_FATAL_SIGNALS);
    raise(SIGABRT);
    tell("ignored\n");
    abort();
}

/* Without a signal stack, the handler cannot start. */
static void overflows_past_handler(void)
{
    struct rlimit limit = { 8 << 20, 8 << 20 };
    setrlimit(RLIMIT_STACK, &limit);
    install(SIGSEGV, on_exits_at_once, 0);
    turn_on(OUTWARDS_FATAL_SIGNALS);
    recurse(0);
}

static void overflow_thread(void)
{
    recurse(0);
}

static void overflow_after_own_signal_stack(void)
{
    use_signal_stack(64 << 10);
    REQUIRE(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL) == 0);
    recurse(0);
}

static void overflows_without_its_signal_stack(void)
{
    turn_on(SIGSEGV);
    join_thread(start_thread(overflow_after_own_signal_stack));
}

/* As Rust's runtime does. */
static void overflows_into_handler(void)
{
    struct rlimit limit = { 8 << 20, 8 << 20 };
    setrlimit(RLIMIT_STACK, &limit);
    turn_on(OUTWARDS_FATAL_SIGNALS);
    use_signal_stack(64 << 10);
    install(SIGSEGV, on_aborts, SA_ONSTACK);
    recurse(0);
}

static void overflows_in_thread(void)
{
    turn_on(SIGSEGV);
    join_thread(start_thread(overflow_thread));
}

/* ---- A collector's write barrier, which passes on the faults that are not its own ---- */

static char *page;
static struct sigaction displaced;

static void barrier(int number, siginfo_t *info, void *context)
{
    if (info->si_addr == page)
        mprotect(page, 1, PROT_READ | PROT_WRITE);
    else if (displaced.sa_flags & SA_SIGINFO)
        displaced.sa_sigaction(number, info, context);
    else
        signal(number, SIG_DFL);
}

static void collect(void)
{
    page = map_guarded(sysconf(_SC_PAGESIZE));
    for (int count = 0; count < 1000; count++) {
        mprotect(page, 1, PROT_NONE);
        errno = EDOM;
        *(volatile char *)page = 1;
        REQUIRE(*(volatile int *)&errno == EDOM);
    }
    tell("collected\n");
}

static void collects(void)
{
    displaced = install(SIGSEGV, barrier, 0);
    turn_on(OUTWARDS_FATAL_SIGNALS);
    collect();
}

static void collects_and_crashes(void)
{
    collects();
    fault();
}

static void comes_later(void)
{
    turn_on(OUTWARDS_FATAL_SIGNALS);
    displaced = install(SIGSEGV, barrier, 0);
    collect();
    fault();
}

static void comes_between(void)
{
    turn_on(OUTWARDS_FATAL_SIGNALS);
    collects_and_crashes();
}

static void mend_once(int number, siginfo_t *info, void *context)
{
    barrier(number, info, context);
    signal(number, SIG_DFL);
}

static void mends_and_resets(void)
{
    page = map_guarded(sysconf(_SC_PAGESIZE));
    mprotect(page, 1, PROT_NONE);
    install(SIGSEGV, mend_once, 0);
    turn_on(OUTWARDS_FATAL_SIGNALS);
    *(volatile char *)page = 1;
}

static sigjmp_buf escape;
HANDLER(jump, siglongjmp(escape, 1))

static void jumps_and_exits(void)
{
    install(SIGSEGV, jump, 0);
    turn_on(OUTWARDS_FATAL_SIGNALS);
    if (!sigsetjmp(escape, 1))
        fault();
    _exit(7);
}

static void pass_on_number(int number, siginfo_t *info UNUSED, void *context UNUSED)
{
    if (displaced.sa_flags & SA_SIGINFO)
        displaced.sa_sigaction(number, NULL, (void *)8);
    else
        signal(number, SIG_DFL);
}

/* The C library's own function shows our handler, and replaces it. */
static void passes_only_number(void)
{
    Dl_info library;
    REQUIRE(dladdr(dlsym(RTLD_NEXT, "sigpending"), &library));
    int (*set)(int, void *, void *) = load_symbol(library.dli_fname, "sigaction", NULL);
    turn_on(OUTWARDS_FATAL_SIGNALS);
    set(SIGSEGV, &(struct sigaction){ .sa_sigaction = pass_on_number, .sa_flags = SA_SIGINFO }, &displaced);
    fault();
}

/* As GHC's runtime does: it takes SIGQUIT, and the program then takes it back. */
static void takes_quit_back(void)
{
    for (int count = 0; count < 10; count++) {
        turn_on(SIGQUIT);
        install(SIGQUIT, only_tell, 0);
    }
    turn_on(SIGQUIT);
    raise(SIGQUIT);
}

static void ends_on_quit(void)
{
    turn_on(SIGQUIT);
    install(SIGQUIT, on_resets_and_raises, 0);
    raise(SIGQUIT);
}

static void sets_options(void)
{
#ifndef LIBRARY
    outwards_report_options options = { .size = sizeof options, .format = 9 };
    CHECK_EQ(outwards_set_report_options(&options), OUTWARDS_ERROR_UNSUPPORTED);
    CHECK_EQ(outwards_report_on_signal(SIGKILL), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_report_on_signal(1000), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_report_on_signal(-1), OUTWARDS_ERROR_ARGUMENT);
    options.format = OUTWARDS_FORMAT_JSON;
    options.flags = OUTWARDS_PRINT_ALL_FRAMES | OUTWARDS_REPORT_ALL_THREADS;
    options.descriptor = STDOUT_FILENO;
    CHECK_EQ(outwards_set_report_options(&options), OUTWARDS_OK);
    CHECK_EQ(outwards_report_on_signal(SIGSEGV), OUTWARDS_OK);
#endif
    fault();
}

MODES(CASE(exits_at_once), CASE(exits), CASE(aborts), CASE(resets), CASE(resets_and_raises),
      CASE(resets_and_raises_at_once), CASE(resets_and_kills), CASE(is_one_shot),
      CASE(is_one_shot_and_raises), CASE(returns_to_abort), CASE(ignores), CASE(ignores_abort),
      CASE(overflows_past_handler), CASE(overflows_in_thread), CASE(collects),
      CASE(collects_and_crashes), CASE(comes_later), CASE(comes_between), CASE(mends_and_resets),
      CASE(jumps_and_exits), CASE(passes_only_number), CASE(takes_quit_back), CASE(sets_options),
      CASE(exits_quickly), CASE(exits_by_system_call), CASE(kills_itself), CASE(terminates_itself),
      CASE(resets_and_signals_thread), CASE(resets_by_system_call), CASE(traps), CASE(starts_over),
      CASE(forks_a_helper), CASE(kills_through_another_thread), CASE(resets_every_signal),
      CASE(overflows_without_its_signal_stack), CASE(overflows_into_handler), CASE(ends_on_quit))
