/* Threads come and go, load and unload libraries, fork, and are interrupted all the while. Each
 * call records its return address, and each trace must hold just those. SOAK_SECONDS says for how
 * long; relay0.so and on come from relay.c. */
#include "tracer.h"

#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <outwards.h>
#include <stdio.h>
#include <time.h>
#include <unwind.h>

int backtrace(void **frames, int capacity);

enum { THREADS = 3, LIBRARIES = 6, DESCENTS = 40, MOST_CALLS = 24, CAPACITY = 160 };

static _Atomic unsigned long traces, samples, loads, forks, threads;

/* ---- The truth: this thread's return addresses, outermost first ---- */

static __thread void *volatile recorded[CAPACITY];
static __thread volatile int depth;
static __thread uint64_t seed;

static void push(void *address)
{
    recorded[depth] = address;
    depth = depth + 1;
}

static unsigned pick(unsigned count)
{
    return next_random(&seed) % count;
}

/* The frames inside the innermost recorded call cannot be checked, but they have to lead to it. */
static void check_frames(void *const *frames, int count)
{
    int first = find_chain(frames, count) - depth;
    bool is_right = first >= 0;
    for (int i = 0; is_right && i < depth; i++)
        is_right = frames[first + i] == recorded[depth - 1 - i];
    for (int i = 0; !is_right && i < count; i++)
        say("  #%d %p", i, frames[i]);
    for (int i = depth - 1; !is_right && i >= 0; i--)
        say("  recorded %p", recorded[i]);
    CHECK(is_right);
    traces++;
}

/* ---- Traces, through each interface in turn ---- */

struct filling {
    void **frames;
    int count;
};

static _Unwind_Reason_Code store_frame(struct _Unwind_Context *context, void *data)
{
    struct filling *filling = data;
    filling->frames[filling->count++] = (void *)_Unwind_GetIP(context);
    return filling->count < CAPACITY ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void check_trace(void *context)
{
    void *frames[CAPACITY];
    outwards_frame wide[CAPACITY];
    outwards_cursor cursor;
    struct filling filling = { frames, 0 };
    size_t count = 0;
    switch (traces % 5) {
    case 0:
        _Unwind_Backtrace(store_frame, &filling);
        check_frames(frames, filling.count);
        return;
    case 1:
        CHECK_EQ(outwards_cursor_init(&cursor, NULL), 0);
        while (count < CAPACITY && outwards_cursor_next(&cursor, &wide[count]) == 0)
            count++;
        break;
    case 2:
        CHECK_EQ(context ? outwards_trace_context(context, NULL, wide, CAPACITY, &count)
                         : outwards_trace(NULL, wide, CAPACITY, &count),
                 OUTWARDS_END_OUTERMOST);
        break;
    default:
        check_frames(frames, backtrace(frames, CAPACITY));
        return;
    }
    for (size_t i = 0; i < count; i++)
        frames[i] = (void *)(uintptr_t)wide[i].address;
    check_frames(frames, count);
}

static void check_name(void *return_address, const char *name)
{
    outwards_location location = { .size = sizeof location };
    CHECK_EQ(outwards_lookup(NULL, &(outwards_frame){ (uintptr_t)return_address, 0 }, 0, &location), 0);
    CHECK_STR(location.function, name);
}

static void take_sample(void *context)
{
    check_trace(context);
    check_name(chain_address(0), "chain_middle");
    samples++;
}

/* ---- The work ---- */

static __thread int calls_left;
static void descend(void);

static NOINLINE void with_large_frame(void)
{
    char area[3000];
    push(RETURN_ADDRESS());
    __asm__ volatile("" : : "r"(area) : "memory");
    descend();
    depth = depth - 1;
}

static NOINLINE void with_growing_frame(void)
{
    push(RETURN_ADDRESS());
    __asm__ volatile("" : : "r"(__builtin_alloca(1 + pick(500))) : "memory");
    descend();
    depth = depth - 1;
}

static NOINLINE void beneath_library(void *relay_return)
{
    push(CODE(relay_return));
    push(RETURN_ADDRESS());
    check_name(RETURN_ADDRESS(), "relay");
    descend();
    depth = depth - 2;
}

/* The libraries have frames of different sizes, and take each other's addresses. */
static NOINLINE void through_library(void)
{
    char path[32];
    void *handle;
    push(RETURN_ADDRESS());
    snprintf(path, sizeof path, "./relay%u.so", pick(LIBRARIES));
    ((relay_function *)load_symbol(path, "relay", &handle))(beneath_library);
    REQUIRE(dlclose(handle) == 0);
    loads++;
    depth = depth - 1;
}

static void check_in_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        check_trace(NULL);
        check_name(chain_address(1), "call_beneath_chain");
        _exit(0);
    }
    check_child(child);
    forks++;
}

static void register_briefly(void)
{
    static __thread char code[16];
    outwards_code named = { sizeof named, "generated", (uintptr_t)code, .length = sizeof code };
    outwards_registration *registration;
    CHECK_EQ(outwards_register_code(&named, &registration), 0);
    check_name(code + 1, "generated");
    outwards_unregister_code(registration);
}

static NOINLINE void descend(void)
{
    static void (*const calls[])(void) = { with_large_frame, with_growing_frame, descend };
    push(RETURN_ADDRESS());
    if (pick(1000) == 0)
        check_in_child();
    if (pick(100) == 0)
        register_briefly();
    check_trace(NULL);
    if (calls_left-- > 0)
        (pick(8) == 0 ? through_library : calls[pick(COUNT(calls))])();
    check_trace(NULL);
    depth = depth - 1;
}

static NOINLINE void work(void)
{
    char signal_stack[128 << 10];
    push(RETURN_ADDRESS());
    seed = ++threads;
    if (seed % 2)
        REQUIRE(sigaltstack(&(stack_t){ .ss_sp = signal_stack, .ss_size = sizeof signal_stack }, NULL) == 0);
    start_sampling(take_sample);
    for (int i = 0; i < DESCENTS; i++) {
        calls_left = pick(MOST_CALLS);
        descend();
    }
    stop_sampling();
    REQUIRE(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL) == 0);
}

/* ---- Growth ---- */

struct usage {
    long mappings, mapped_kb, resident_kb, descriptors;
};

static struct usage measure(void)
{
    struct usage usage = { 0 };
    char line[512];
    long kb;
    FILE *maps = fopen("/proc/self/smaps", "r");
    DIR *descriptors = opendir("/proc/self/fd");
    REQUIRE(maps && descriptors);
    while (fgets(line, sizeof line, maps)) {
        if (sscanf(line, "Size: %ld", &kb) == 1) {
            usage.mappings++;
            usage.mapped_kb += kb;
        }
        if (sscanf(line, "Anonymous: %ld", &kb) == 1)
            usage.resident_kb += kb;
    }
    while (readdir(descriptors))
        usage.descriptors++;
    fclose(maps);
    closedir(descriptors);
    return usage;
}

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void soak(void)
{
    const char *setting = getenv("SOAK_SECONDS");
    double duration = setting ? atof(setting) : 3, start = seconds(CLOCK_MONOTONIC);
    struct usage warm = { 0 }, now = { 0 };
    setlinebuf(stdout);
    REQUIRE(duration > 0);
#ifdef M_ARENA_MAX
    mallopt(M_ARENA_MAX, 1); /* Another arena of the C library would look like growth. */
#endif
    for (int tenth = 1; tenth <= 10; tenth++) {
        do {
            pthread_t running[THREADS];
            for (int i = 0; i < THREADS; i++)
                running[i] = start_thread(work);
            for (int i = 0; i < THREADS; i++)
                join_thread(running[i]);
            /* Half a core on average, in bursts that use them all. */
            while (seconds(CLOCK_PROCESS_CPUTIME_ID) > (seconds(CLOCK_MONOTONIC) - start) / 2)
                usleep(1000);
        } while (seconds(CLOCK_MONOTONIC) - start < duration * tenth / 10);
        now = measure();
        if (tenth == 3)
            warm = now;
        printf("%4.0f s: %ld mappings, %ld KiB mapped, %ld KiB resident, %ld descriptors\n",
               seconds(CLOCK_MONOTONIC) - start, now.mappings, now.mapped_kb, now.resident_kb, now.descriptors);
    }
    printf("%lu traces, %lu of them in handlers; %lu loads, %lu forks, %lu threads\n",
           +traces, +samples, +loads, +forks, +threads);
    CHECK(samples > 0 && loads > 0 && forks > 0);
    CHECK_EQ(now.descriptors, warm.descriptors);
    /* Pools of side stacks and arenas grow until they serve the most threads that ever met. */
    CHECK(now.mappings - warm.mappings <= 16);
    CHECK(now.mapped_kb - warm.mapped_kb <= 4 << 10);
    /* The caches are still filling in a short soak. */
    CHECK(now.resident_kb - warm.resident_kb <= (duration < 60 ? 4 : 1) << 10);
}

MAIN(CASE(soak))
