/* What tracing costs in memory, and what it does when there is none. */
#include "tracer.h"

#include <outwards/libdw.h>
#include <stdio.h>
#include <sys/resource.h>

static long kilobytes(const char *path, const char *field)
{
    char line[256];
    long value = -1;
    FILE *file = fopen(path, "r");
    REQUIRE(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            value = atol(line + strlen(field));
    fclose(file);
    REQUIRE(value >= 0);
    return value;
}

static long resident_kb(void)
{
    return kilobytes("/proc/self/smaps_rollup", "Anonymous:");
}

static long mapped_kb(void)
{
    return kilobytes("/proc/self/status", "VmSize:");
}

static void run_threads(int count)
{
    for (int i = 0; i < count; i++)
        join_thread(start_thread(check_here));
}

static void short_lived_threads(void)
{
    run_threads(1000);
    long resident = resident_kb(), mapped = mapped_kb();
    run_threads(rounds(100000));
    /* A leak of one byte a thread would exceed this. */
    CHECK(resident_kb() - resident <= 64);
    CHECK_EQ(mapped_kb(), mapped);
}

/* A quarter of a million call sites, from copies of one library. */
static void bounded_cache(void)
{
    void (*call_from_each_site[16])(void (*)(void));
    for (size_t i = 0; i < COUNT(call_from_each_site); i++) {
        char path[32];
        snprintf(path, sizeof path, "./sites%zu.so", i);
        call_from_each_site[i] = load_symbol(path, "call_from_each_site", NULL);
    }
    long before = resident_kb();
    for (size_t i = 0; i < COUNT(call_from_each_site); i++)
        call_from_each_site[i](check_here);
    long cost = resident_kb() - before;
    say("%ld KiB", cost);
    /* The caches when they are full, and one memo. */
    CHECK(cost <= 2560);
}

static void sessions_and_traces_are_freed(void)
{
    long before = 0;
    for (int i = 0; i < rounds(100000); i++) {
        if (i == 100)
            before = resident_kb();
        LibdwSession *session = i % 2 ? libdwPoolTake() : libdwInit();
        backtraceFree(libdwGetBacktrace(session));
        (i % 2 ? libdwPoolRelease : libdwFree)(session);
    }
    CHECK(resident_kb() - before <= 64);
}

static NOINLINE void check_true_but_perhaps_short(void)
{
    void *truth[] = { RETURN_ADDRESS(), chain_address(0), chain_address(1), chain_address(2) };
    struct trace trace;
    TAKE_TRACE(&trace);
    for (int i = 1; i < trace.count && i <= (int)COUNT(truth); i++)
        CHECK_TRACE(&trace, trace.frames[i] == truth[i - 1]);

    LibdwSession *session = libdwPoolTake();
    Backtrace *chunks = libdwGetBacktrace(session);
    if (chunks && chunks->n_frames > 1)
        CHECK_PTR(chunks->last->frames[1], (char *)truth[0] - 1);
    backtraceFree(chunks);

    Location location;
    if (libdwLookupLocation(session, &location, (char *)truth[1] - 1) == 0 && location.function)
        CHECK_STR(location.function, "chain_middle");
    libdwLookupLocation(session, &location, (void *)qsort);
    libdwPoolRelease(session);
}

static NOINLINE void grow_stack(void)
{
    char area[128 << 10];
    __asm__ volatile("" : : "r"(memset(area, 1, sizeof area)) : "memory");
}

/* Each child may map a little more, so that each of the library's mappings fails in one. */
static void exhausted(void)
{
    grow_stack();
    long mapped = mapped_kb();
    for (long allowance = 0; allowance < 32 << 10; allowance += 4 + allowance / 4) {
        pid_t child = fork();
        if (child == 0) {
            struct rlimit usual;
            getrlimit(RLIMIT_AS, &usual);
            struct rlimit tight = { (mapped + allowance) << 10, usual.rlim_max };
            REQUIRE(setrlimit(RLIMIT_AS, &tight) == 0);
            call_beneath_chain(check_true_but_perhaps_short);
            REQUIRE(setrlimit(RLIMIT_AS, &usual) == 0);

            Location location;
            check_here();
            CHECK_EQ(libdwLookupLocation(libdwInit(), &location, (char *)chain_address(0) - 1), 0);
            CHECK_STR(location.function, "chain_middle");
            _exit(0);
        }
        say("%ld KiB to spare", allowance);
        check_child(child);
    }
}

static void pushing_without_memory(void)
{
    Backtrace *trace = backtraceAlloc();
    REQUIRE(trace);
    grow_stack();
    REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){ 0, 0 }) == 0);
    for (uintptr_t address = 1; trace->n_frames == address - 1; address++)
        backtracePush(trace, (void *)address);
    CHECK_PTR(trace->last->frames[trace->last->n_frames - 1], trace->n_frames);
    backtraceFree(trace);
}

MAIN(CASE(short_lived_threads), CASE(bounded_cache), CASE(sessions_and_traces_are_freed),
     CASE(exhausted), CASE(pushing_without_memory))
