/* A trace leaves nothing behind that the program could notice, and never calls its allocator. */
#include "tracer.h"

#include <dirent.h>
#include <errno.h>
#include <outwards/libdw.h>
#include <sys/mman.h>

static __thread volatile bool heap_forbidden;

static void *allocate(size_t alignment, size_t size)
{
    static _Alignas(4096) char heap[16 << 20];
    static _Atomic size_t used;
    CHECK(!heap_forbidden);
    size_t room = size + alignment + sizeof size;
    uintptr_t start = (uintptr_t)heap + (used += room) - room + sizeof size;
    REQUIRE(used <= sizeof heap);
    size_t *block = (size_t *)((start + alignment - 1) & -alignment);
    block[-1] = size;
    return block;
}

void *malloc(size_t size)
{
    return allocate(16, size);
}

void *calloc(size_t count, size_t size)
{
    return allocate(16, count * size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return allocate(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    *block = allocate(alignment, size);
    return 0;
}

NOINLINE void *realloc(void *old, size_t size)
{
    size_t old_size = old ? ((size_t *)old)[-1] : 0;
    void *block = allocate(16, size);
    return old ? memcpy(block, old, old_size < size ? old_size : size) : block;
}

void free(UNUSED void *block)
{
    CHECK(!heap_forbidden);
}

static relay_function *relays[3];
static LibdwSession *session;

static void load_relays(void)
{
    relays[0] = load_symbol("./debug_frame.so", "relay", NULL);
    relays[1] = load_symbol("./no_tables.so", "relay", NULL);
    relays[2] = load_symbol("./no_header.so", "relay", NULL);
}

static int look_up(void *address, void *unknown)
{
    Location location;
    *(int *)unknown += libdwLookupLocation(session, &location, address) != 0;
    return 0;
}

/* Between them, these probe memory, read files and decode instructions. */
static void trace_and_name(void)
{
    check_here();
    for (size_t i = 0; i < COUNT(relays); i++)
        check_relay(relays[i]);
    session = libdwPoolTake();
    Backtrace *trace = libdwGetBacktrace(session);
    CHECK(trace && trace->n_frames > CHAIN_LENGTH);
    int unknown = 0;
    CHECK_EQ(libdwForEachFrameOutwards(trace, look_up, &unknown), 0);
    CHECK(unknown <= heap_forbidden); /* A signal trampoline may lie in no module. */
    backtraceFree(trace);
    libdwPoolRelease(session);
}

static void trace_without_heap(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    heap_forbidden = true;
    trace_and_name();
    heap_forbidden = false;
}

static void raise_signal(void)
{
    raise(SIGUSR1);
}

static void no_heap_in_process_or_thread(void)
{
    load_relays();
    on_signal(SIGUSR1, trace_without_heap);
    raise_signal();
    join_thread(start_thread(raise_signal));
}

static void errno_survives(void)
{
    load_relays();
    errno = ENOTTY;
    trace_and_name();
    CHECK_EQ(errno, ENOTTY);
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = 0;
    REQUIRE(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void no_descriptor_or_thread_remains(void)
{
    load_relays();
    int descriptors = count_entries("/proc/self/fd"), threads = count_entries("/proc/self/task");
    trace_and_name();
    CHECK_EQ(count_entries("/proc/self/task"), threads);
    for (int i = 0; i < 10; i++)
        join_thread(start_thread(trace_and_name));
    CHECK_EQ(count_entries("/proc/self/fd"), descriptors);
}

/* A daemon closes every descriptor, and its own files then take their numbers. */
static void reused_descriptors_are_untouched(void)
{
    int files[8];
    check_here();
    for (int descriptor = 3; descriptor < 1024; descriptor++)
        close(descriptor);
    for (size_t i = 0; i < COUNT(files); i++) {
        files[i] = memfd_create("own", 0);
        REQUIRE(write(files[i], "data", 4) == 4 && lseek(files[i], 1, SEEK_SET) == 1);
    }
    load_relays();
    trace_and_name();
    for (size_t i = 0; i < COUNT(files); i++) {
        char rest[8] = "";
        CHECK_EQ(read(files[i], rest, sizeof rest - 1), 3);
        CHECK_STR(rest, "ata");
    }
}

static void signal_settings_survive(void)
{
    sigset_t mask;
    struct sigaction action;
    stack_t stack;
    load_relays();
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    trace_and_name();
    sigprocmask(SIG_SETMASK, NULL, &mask);
    for (int number = 1; number < 32; number++) {
        CHECK_EQ(sigismember(&mask, number), number == SIGUSR2);
        sigaction(number, NULL, &action);
        CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    }
    sigaltstack(NULL, &stack);
    CHECK_EQ(stack.ss_flags, SS_DISABLE);
}

MAIN(CASE(no_heap_in_process_or_thread), CASE(errno_survives),
     CASE(no_descriptor_or_thread_remains), CASE(reused_descriptors_are_untouched),
     CASE(signal_settings_survive))
