/* Ways to crash, for a program that knows nothing of the library. */
#include "modes.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

NOINLINE static void aborts(void)
{
    abort();
}

NOINLINE static void raises(void)
{
    raise(SIGSEGV);
}

NOINLINE static void traps(void)
{
    __builtin_trap();
}

NOINLINE static void reads_past_file(void)
{
    int file = open("empty", O_RDWR | O_CREAT, 0600);
    volatile char *page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, file, 0);
    (void)*page;
}

NOINLINE static void calls_null(void)
{
    void (*volatile function)(void) = NULL;
    function();
}

NOINLINE static void overflows(void)
{
    struct rlimit limit = { 8 << 20, 8 << 20 };
    setrlimit(RLIMIT_STACK, &limit);
    recurse(0);
}

/* Which of two call sites comes next is random, so no cycle repeats. */
NOINLINE static int wander(uint64_t state)
{
    uint64_t number = next_random(&state);
    if (deepest == 0)
        return 0;
    if (number >> 40 & 1)
        return wander(state) + 1;
    return wander(state ^ 5) * 3;
}

NOINLINE static void overflows_irregularly(void)
{
    struct rlimit limit = { 8 << 20, 8 << 20 };
    setrlimit(RLIMIT_STACK, &limit);
    wander(1);
}

NOINLINE static void corrupts_heap(void)
{
    char *volatile blocks[2] = { malloc(5000), malloc(5000) };
    setenv("MOVED_TO_THE_HEAP", "1", 1);
    memset(blocks[0], 0x41, 20000);
    free(blocks[1]);
    blocks[0] = malloc(100000);
    fault();
}

static pthread_barrier_t barrier;

static int hold_for_ever(struct dl_phdr_info *info UNUSED, size_t size UNUSED, void *data UNUSED)
{
    pthread_barrier_wait(&barrier);
    for (;;)
        pause();
    return 0;
}

static void hold_loader_lock(void)
{
    dl_iterate_phdr(hold_for_ever, NULL);
}

NOINLINE static void has_loader_locked(void)
{
    pthread_barrier_init(&barrier, NULL, 2);
    start_thread(hold_loader_lock);
    pthread_barrier_wait(&barrier);
    fault();
}

NOINLINE static void fault_together(void)
{
    pthread_barrier_wait(&barrier);
    fault();
}

NOINLINE static void crashes_in_four_threads(void)
{
    pthread_barrier_init(&barrier, NULL, 4);
    for (int count = 0; count < 3; count++)
        start_thread(fault_together);
    fault_together();
}

NOINLINE static void has_no_descriptor(void)
{
    struct rlimit limit = { 3, 3 };
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    fault();
}

NOINLINE static void has_no_memory(void)
{
    struct rlimit limit = { 256 << 20, 256 << 20 };
    recurse(deepest - 2000);
    REQUIRE(setrlimit(RLIMIT_AS, &limit) == 0);
    for (size_t size = 1 << 24; size >= 4096; size /= 2)
        while (mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
            continue;
    fault();
}

static int pipe_ends[2];

static void redirect_to_pipe(void)
{
    REQUIRE(pipe(pipe_ends) == 0 && dup2(pipe_ends[1], STDERR_FILENO) >= 0);
}

static void fill_pipe(void)
{
    redirect_to_pipe();
    fcntl(STDERR_FILENO, F_SETFL, O_NONBLOCK);
    while (write(STDERR_FILENO, "........", 8) > 0)
        continue;
    fcntl(STDERR_FILENO, F_SETFL, 0);
}

static void has_closed_output(void)
{
    close(STDERR_FILENO);
    fault();
}

static void has_full_output(void)
{
    fill_pipe();
    fault();
}

static void quits_with_broken_output(void)
{
    redirect_to_pipe();
    close(pipe_ends[0]);
    raise(SIGQUIT);
}

static volatile pid_t crasher;

static void announce_and_fault(void)
{
    crasher = gettid();
    fault();
}

/* The full pipe keeps the report going while the main thread returns. */
static void crashes_while_main_returns(void)
{
    fill_pipe();
    char path[64], line[64] = "";
    start_thread(announce_and_fault);
    while (!crasher)
        usleep(1000);
    /* It first sleeps when it comes to write. */
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", crasher);
    while (!strstr(line, ") S")) {
        int file = open(path, O_RDONLY);
        REQUIRE(read(file, line, sizeof line - 1) > 0);
        close(file);
    }
}

/* The walker reads the library's unwind table, and faults. */
NOINLINE static void hide_table_and_abort(void)
{
    void *function = load_symbol("./hidden.so", "call_back", NULL);
    Dl_info info;
    REQUIRE(dladdr(function, &info));
    const ElfW(Ehdr) *header = info.dli_fbase;
    const ElfW(Phdr) *segments = (const void *)((const char *)header + header->e_phoff);
    uintptr_t table = 0, page = sysconf(_SC_PAGESIZE);
    for (int at = 0; at < header->e_phnum; at++)
        if (segments[at].p_type == PT_GNU_EH_FRAME)
            table = (uintptr_t)header + segments[at].p_vaddr;
    REQUIRE(mprotect((void *)(table & -page), page, PROT_NONE) == 0);
    abort();
}

static void crashes_the_report(void)
{
    void (*call_back)(void (*)(void)) = load_symbol("./hidden.so", "call_back", NULL);
    call_back(hide_table_and_abort);
}

static void crashes_in_children(void)
{
    REQUIRE(chdir("/") == 0);
    for (int count = 0; count < 2; count++) {
        int status;
        pid_t child = fork();
        if (child == 0)
            fault();
        REQUIRE(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGSEGV);
        printf("%d\n", child);
    }
}

NOINLINE static void is_signalled(void)
{
    raise(SIGQUIT);
    raise(SIGUSR1);
    kill(getpid(), SIGUSR2);
}

NOINLINE static void is_terminated(void)
{
    kill(getpid(), SIGTERM);
}

MODES(CASE(fault), CASE(aborts), CASE(raises), CASE(traps), CASE(reads_past_file), CASE(calls_null),
      CASE(overflows), CASE(overflows_irregularly), CASE(corrupts_heap), CASE(has_loader_locked),
      CASE(crashes_in_four_threads), CASE(has_no_descriptor), CASE(has_no_memory),
      CASE(has_closed_output), CASE(has_full_output), CASE(quits_with_broken_output),
      CASE(crashes_while_main_returns), CASE(crashes_the_report), CASE(crashes_in_children),
      CASE(is_signalled), CASE(is_terminated))
