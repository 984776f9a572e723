/* Programs that print what they can learn of their signals. Reports must change none of it. */
#include "modes.h"
#include "turn_on.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unwind.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static volatile sig_atomic_t calls;

static void first(int number UNUSED) { calls++; }
static void second(int number UNUSED) { calls += 100; }

static const char *name_of(void (*handler)(int))
{
    return handler == SIG_DFL   ? "default"
           : handler == SIG_IGN ? "ignored"
           : handler == SIG_ERR ? "error"
           : handler == first   ? "first"
           : handler == second  ? "second"
                                : "other";
}

static void show(int number)
{
    struct sigaction action = { 0 };
    int status = sigaction(number, NULL, &action);
    /* Only glibc tells whether an action has ever been set. */
#ifndef __GLIBC__
    action.sa_flags &= ~0x04000000;
#endif
    printf("%d: %d %s %#x", number, status, name_of(action.sa_handler), action.sa_flags);
    for (int other = 1; other < NSIG; other++)
        if (sigismember(&action.sa_mask, other) == 1)
            printf(" %d", other);
    puts("");
}

static void set(int number, void (*handler)(int), int flags)
{
    struct sigaction action = { .sa_handler = handler, .sa_flags = flags }, old;
    sigaddset(&action.sa_mask, SIGHUP);
    int status = sigaction(number, &action, &old);
    printf("%d %s\n", status, status ? strerror(errno) : name_of(old.sa_handler));
}

static void sets_actions(void)
{
    turn_on(OUTWARDS_FATAL_SIGNALS);
    turn_on(SIGTERM);
    for (int number = 0; number <= NSIG; number++)
        show(number);
    const int numbers[] = { SIGSEGV, SIGABRT, SIGTERM, SIGUSR1, SIGKILL, 0, 1000 };
    const int flags[] = { SA_SIGINFO, SA_ONSTACK, SA_RESETHAND, SA_NODEFER, SA_RESTART };
    void (*const handlers[])(int) = { first, second, SIG_IGN, SIG_DFL };
    uint64_t state = 1;
    for (size_t at = 0; at < COUNT(numbers); at++)
        for (int round = 0; round < 24; round++) {
            int number = numbers[at], flag = flags[(next_random(&state) >> 32) % COUNT(flags)];
            void (*handler)(int) = handlers[(next_random(&state) >> 32) % COUNT(handlers)];
            switch (round % 8) {
            case 0: puts(name_of(signal(number, handler))); break;
            case 1: puts(name_of(sigset(number, handler))); break;
            case 2: printf("%d\n", siginterrupt(number, round & 8)); break;
            case 3: printf("%d\n", sigignore(number)); break;
#ifdef __GLIBC__
            case 4: puts(name_of(sysv_signal(number, handler))); break;
#endif
            default: set(number, handler, flag);
            }
            show(number);
        }
}

static void has_one_shot(void)
{
    turn_on(OUTWARDS_FATAL_SIGNALS);
    set(SIGBUS, first, SA_RESETHAND | SA_RESTART);
    raise(SIGBUS);
    show(SIGBUS);
    printf("%d\n", calls);
}

static pthread_t sleeper;
static int pipe_ends[2];
static volatile bool is_awake;

static void interrupt_and_write(void)
{
    for (int count = 0; !is_awake && (calls < 20 || count < 20); count++) {
        pthread_kill(sleeper, SIGFPE);
        usleep(1000);
    }
    REQUIRE(write(pipe_ends[1], "", 1) == 1);
}

static void is_interrupted(void)
{
    turn_on(OUTWARDS_FATAL_SIGNALS);
    sleeper = pthread_self();
    for (int restarts = 0; restarts < 2; restarts++) {
        char byte;
        REQUIRE(pipe(pipe_ends) == 0);
        set(SIGFPE, first, restarts ? SA_RESTART : 0);
        calls = restarts ? 0 : -100000, is_awake = false;
        pthread_t thread = start_thread(interrupt_and_write);
        printf("%d\n", (int)read(pipe_ends[0], &byte, 1));
        is_awake = true;
        join_thread(thread);
    }
}

static void show_signal_stack(void)
{
    stack_t stack;
    REQUIRE(sigaltstack(NULL, &stack) == 0);
    printf("%d %d %zu\n", stack.ss_sp != NULL, stack.ss_flags, stack.ss_size);
}

static void change_signal_stack(void)
{
    show_signal_stack();
    use_signal_stack(64 << 10);
    show_signal_stack();
    REQUIRE(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL) == 0);
    show_signal_stack();
}

static void has_signal_stacks(void)
{
    turn_on(OUTWARDS_FATAL_SIGNALS);
    change_signal_stack();
    join_thread(start_thread(change_signal_stack));
}

/* ---- Children ---- */

static void await(pid_t child)
{
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    printf("%#x\n", status);
}

#define SURVIVE "kill -SEGV $$; kill -ABRT $$; exit 7"
#define IN_CHILD(make, call)  \
    if (!(child = make()))    \
        _exit(call);          \
    await(child)

static void starts_programs(void)
{
    char *arguments[] = { "sh", "-c", SURVIVE, NULL };
    pid_t child;
    signal(SIGSEGV, SIG_IGN);
    turn_on(OUTWARDS_FATAL_SIGNALS);
    signal(SIGABRT, SIG_IGN);
    printf("%#x\n", system(SURVIVE));
    printf("%#x\n", pclose(popen(SURVIVE, "r")));
    REQUIRE(posix_spawnp(&child, "sh", NULL, NULL, arguments, environ) == 0);
    await(child);
    IN_CHILD(fork, execv("/bin/sh", arguments));
    IN_CHILD(vfork, execvp("sh", arguments));
    IN_CHILD(vfork, execve("/bin/sh", arguments, environ));
    IN_CHILD(fork, execlp("sh", "sh", "-c", SURVIVE, (char *)NULL));
    IN_CHILD(fork, execle("/bin/sh", "sh", "-c", "exit $A", (char *)NULL, (char *[]){ "A=9", NULL }));
    printf("%d %d\n", execv("/no/such", arguments), errno == ENOENT);
    show(SIGSEGV);
}

static void changes_actions_in_a_child(void)
{
    pid_t child;
    turn_on(OUTWARDS_FATAL_SIGNALS);
    set(SIGSEGV, first, 0);
    IN_CHILD(vfork, signal(SIGSEGV, second) == first);
    raise(SIGSEGV);
    show(SIGSEGV);
    printf("%d\n", calls);
}

/* ---- What a handler finds ---- */

static char *page;

NOINLINE static void take_room(int number UNUSED)
{
    volatile char room[2 << 20];
    for (size_t at = sizeof room; at; at -= 1024)
        room[at - 1] = 1;
    /* A signal stack that held our handler's frame is written over. */
    if (number != SIGUSR2)
        raise(SIGUSR2);
    mprotect(page, 1, PROT_READ | PROT_WRITE);
    calls++;
}

static void touch_page(void)
{
    mprotect(page, 1, PROT_NONE);
    *(volatile char *)page = 1;
}

static void *use_room(void *result)
{
    touch_page();
    raise(SIGUSR1);
    return result;
}

static void needs_room(void)
{
    pthread_attr_t options;
    pthread_t thread;
    page = map_guarded(sysconf(_SC_PAGESIZE));
    set(SIGUSR1, take_room, SA_ONSTACK);
    turn_on(OUTWARDS_FATAL_SIGNALS);
    set(SIGUSR2, first, SA_ONSTACK);
    set(SIGSEGV, take_room, 0);
    pthread_attr_init(&options);
    pthread_attr_setstacksize(&options, 4 << 20);
    REQUIRE(pthread_create(&thread, &options, use_room, NULL) == 0);
    join_thread(thread);
    use_room(NULL);
    /* The program's own signal stack is for the handlers that ask for it. */
    use_signal_stack(64 << 10);
    touch_page();
    printf("%d\n", calls);
}

static void keeps_registers(void)
{
    page = map_guarded(sysconf(_SC_PAGESIZE));
    turn_on(OUTWARDS_FATAL_SIGNALS);
    set(SIGUSR2, first, SA_ONSTACK);
    set(SIGSEGV, take_room, 0);
    double sum = calls + 0.5;
    for (int count = 0; count < 20; count++) {
        mprotect(page, 1, PROT_NONE);
        sum = sum * 1.5 + 1;
        *(volatile double *)page = sum;
        sum += *(volatile double *)page;
    }
    printf("%f\n", sum);
}

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *context UNUSED, void *data UNUSED)
{
    calls++;
    return _URC_NO_REASON;
}

static void count_callers(int number UNUSED)
{
#ifdef __GLIBC__
    _Unwind_Backtrace(count_frame, NULL);
#else
    /* Debian's libgcc does not link with musl. */
    count_frame(NULL, NULL);
#endif
    mprotect(page, 1, PROT_READ | PROT_WRITE);
}

static void counts_frames(void)
{
    page = map_guarded(sysconf(_SC_PAGESIZE));
    turn_on(OUTWARDS_FATAL_SIGNALS);
    set(SIGSEGV, count_callers, 0);
    set(SIGBUS, count_callers, 0);
    join_thread(start_thread(touch_page));
    raise(SIGBUS);
    printf("%d\n", calls);
}

/* ---- Threads ---- */

enum { CROWD = 200 };
static pthread_barrier_t barrier;

static void *gather(void *result)
{
    pthread_barrier_wait(&barrier);
    return result;
}

static long address_space_in_mebibytes(void)
{
    unsigned long start, end, sum = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fscanf(maps, "%lx-%lx%*[^\n]", &start, &end) == 2)
        sum += (end - start) >> 10;
    fclose(maps);
    return sum >> 10;
}

/* The threads' own stacks are the program's, so that the C library keeps none. */
static void starts_many_threads(void)
{
    enum { SIZE = 256 << 10 };
    char *stacks = map_guarded(CROWD * SIZE);
    turn_on(OUTWARDS_FATAL_SIGNALS);
    pthread_barrier_init(&barrier, NULL, CROWD);
    long before = address_space_in_mebibytes();
    for (int round = 0; round < 4; round++) {
        pthread_t threads[CROWD];
        for (int at = 0; at < CROWD; at++) {
            pthread_attr_t options;
            pthread_attr_init(&options);
            pthread_attr_setstack(&options, stacks + at * SIZE, SIZE);
            REQUIRE(pthread_create(&threads[at], &options, gather, NULL) == 0);
        }
        for (int at = 0; at < CROWD; at++)
            join_thread(threads[at]);
    }
    printf("%d\n", address_space_in_mebibytes() - before < 12);
}

MODES(CASE(sets_actions), CASE(has_one_shot), CASE(is_interrupted), CASE(has_signal_stacks),
      CASE(starts_programs), CASE(changes_actions_in_a_child), CASE(needs_room),
      CASE(keeps_registers), CASE(counts_frames), CASE(starts_many_threads))
