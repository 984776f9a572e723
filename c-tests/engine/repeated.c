/* Stacks that are much like the ones before. The walker takes frames from a remembered trace, and
 * must not be misled by what that trace has left on the stack. */
#include "tracer.h"

#include <alloca.h>
#include <dlfcn.h>
#include <setjmp.h>

/* musl has no header for it. */
int backtrace(void **frames, int capacity);

/* More traces than it takes for one to be remembered. */
enum { HABIT = 300 };
/* Calls this far down keep their leavings while the test works above them. */
enum { FAR_DOWN = 128 * 1024 };

#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#if defined __x86_64__ && !defined FRAME_POINTERS
#define SAVE_FRAME_POINTER() __asm__ volatile("xor %%ebp, %%ebp" : : : "rbp", "cc")
#else
#define SAVE_FRAME_POINTER() (void)0
#endif

/* ---- Routes: each function records its return address and calls the next ---- */

enum { DEEPEST = 1500, MARGIN = 40 };

struct route;
typedef void step(struct route *route, int depth);
struct route {
    step *steps[DEEPEST + 1];
    size_t sizes[DEEPEST + 1];
    void *returns[DEEPEST + 1], *frames[DEEPEST + MARGIN + 1];
    int capacity;
    char *innermost;
};

#define STEP(name, bytes, action)                                 \
    static NOINLINE void name(struct route *route, int depth)     \
    {                                                             \
        char room[bytes];                                         \
        KEEP(room);                                               \
        action;                                                   \
        route->returns[depth] = RETURN_ADDRESS();                 \
        route->steps[depth + 1](route, depth + 1);                \
        KEEP(room);                                               \
    }
STEP(small, 8, (void)0)
STEP(twin_of_small, 8, (void)0)
STEP(large, 512, (void)0)
STEP(saving, 24, SAVE_FRAME_POINTER())
STEP(growing, 8, KEEP(alloca(route->sizes[depth])))

/* Traces if there is a capacity, and checks each frame that fits. */
static NOINLINE void last_step(struct route *route, int depth)
{
    char marker;
    route->innermost = (char *)(uintptr_t)&marker;
    KEEP(&marker);
    route->returns[depth] = RETURN_ADDRESS();
    if (route->capacity == 0)
        return;
    route->frames[route->capacity] = route;
    int count = trace_into(route->frames, route->capacity);
    CHECK_PTR(route->frames[route->capacity], route);
    /* The tracer drops two frames of its own. */
    CHECK(count >= route->capacity - 2 || find_chain(route->frames, count) > depth);
    for (int i = 0; i <= depth && i + 1 < count; i++)
        CHECK_PTR(route->frames[i + 1], route->returns[depth - i]);
}

/* Changes a few steps at a time, anywhere but mostly the inner ones. */
static void wander(uint64_t seed, int traces, int deepest, bool cuts_short)
{
    static step *const steps[] = { small, twin_of_small, large, saving, growing };
    struct route *route = calloc(1, sizeof *route);
    REQUIRE(route);
    for (int i = 0, depth = 0; i < traces; i++) {
        uint64_t choice = next_random(&seed);
        int from = depth, to = depth;
        if (i == 0 || choice % 64 == 0) {
            to = depth = next_random(&seed) % deepest;
            from = from < to ? from : to;
        } else if (choice % 2 == 0) {
            from = depth - next_random(&seed) % (1 + (choice % 3 || depth < 4 ? depth : 4));
            to = from + (from < depth);
        }
        for (int at = from; at < to; at++) {
            route->steps[at] = steps[next_random(&seed) % COUNT(steps)];
            route->sizes[at] = 16 + next_random(&seed) % 4 * 16;
        }
        route->steps[depth] = last_step;
        route->capacity = DEEPEST + MARGIN;
        if (cuts_short && next_random(&seed) % 2)
            route->capacity = 1 + next_random(&seed) % (depth + 8);
        route->steps[0](route, 0);
    }
    free(route);
}

static void changing_stacks(void)
{
    wander(1, rounds(20000), 40, false);
    wander(2, 400, DEEPEST, false);
}

static void short_buffers(void)
{
    wander(3, rounds(20000), 40, true);
}

static void wander_briefly(void)
{
    wander(gettid(), rounds(1000), 40, true);
}

static void more_threads_than_memos(void)
{
    pthread_t threads[40];
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(wander_briefly);
    wander_briefly();
    for (size_t i = 0; i < COUNT(threads); i++)
        join_thread(threads[i]);
}

/* ---- Signals in the middle of a trace ---- */

static volatile sig_atomic_t samples;

static void trace_in_handler(UNUSED void *context)
{
    struct trace trace;
    TAKE_TRACE(&trace);
    CHECK_TRACE(&trace, frame_in(&trace, RETURN_ADDRESS()) == 1);
    samples++;
}

static void interrupted_by_traces(void)
{
    start_sampling(trace_in_handler);
    for (uint64_t seed = 0; samples < rounds(1000); seed++)
        wander(seed, 200, 40, true);
    stop_sampling();
}

static sigjmp_buf way_out;

static void leave(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    siglongjmp(way_out, 1);
}

/* The fault comes while the trace is being stored, and that call never ends. */
static void abandoned_traces(void)
{
    size_t page = sysconf(_SC_PAGESIZE);
    void **end = (void **)(map_guarded(page) + page);
    on_signal(SIGSEGV, leave);
    for (volatile int round = 0; round < 4; round++) {
        if (sigsetjmp(way_out, 1) == 0) {
            backtrace(end - 2, 64);
            CHECK(!"the buffer ended");
        }
        wander(round, rounds(1000), 40, true);
    }
}

/* ---- Stacks that differ only where a careless walker would not look ---- */

static NOINLINE void follow_far_down(struct route *route, int capacity)
{
    KEEP(alloca(FAR_DOWN + route->sizes[DEEPEST]));
    route->capacity = capacity;
    route->steps[0](route, 0);
    KEEP(route);
}

/* As `growing`, but the innermost frame, so that its frame pointer is never saved on the stack. */
static NOINLINE void growing_last(struct route *route, int depth)
{
    route->innermost = alloca(route->sizes[depth]);
    route->returns[depth] = RETURN_ADDRESS();
    if (route->capacity > 0) {
        int count = backtrace(route->frames, route->capacity);
        CHECK(count > depth + 1);
        for (int i = 0; i <= depth; i++)
            CHECK_PTR(route->frames[i + 1], route->returns[depth - i]);
    }
}

/* The second route has one frame less, and grows over where that was. */
static void check_growth_over_old_frames(step *grows, step *next)
{
    static struct route before, after;
    before = (struct route){ .steps = { large, grows, next, last_step }, .sizes = { 0, 16 } };
    after = (struct route){ .steps = { grows, next, last_step }, .sizes = { 16 } };
    follow_far_down(&before, 0);
    follow_far_down(&after, 0);
    after.sizes[0] += after.innermost - before.innermost;
    for (int i = 0; i < HABIT; i++)
        follow_far_down(&before, DEEPEST);
    follow_far_down(&after, DEEPEST);
    CHECK_PTR(after.innermost, before.innermost);
}

static void other_saved_frame_pointer(void)
{
    check_growth_over_old_frames(growing, saving);
}

static void other_live_frame_pointer(void)
{
    check_growth_over_old_frames(growing_last, NULL);
}

static relay_function *relay;
static bool is_tracing;
static char *innermost;
static void *site;

static void beneath_relay(void *relay_return)
{
    struct trace trace;
    innermost = (char *)(uintptr_t)&trace;
    site = RETURN_ADDRESS();
    if (is_tracing) {
        TAKE_TRACE(&trace);
        CHECK_TRACE(&trace, trace.frames[2] == CODE(relay_return) && chain_in(&trace) > 2);
    }
}

#define CALL_RELAY(name)                          \
    static NOINLINE void name(size_t extra)       \
    {                                             \
        KEEP(alloca(FAR_DOWN + extra));           \
        relay(beneath_relay);                     \
        KEEP(&relay);                             \
    }
CALL_RELAY(call_small)
CALL_RELAY(call_large)

/* large.so's frame ends where small.so's did, and holds that one's return address as rubbish. */
static void other_library_over_old_frames(void)
{
    void *handle;
    relay = load_symbol("./large.so", "relay", &handle);
    call_large(0);
    char *wanted = innermost;
    dlclose(handle);
    int alike = 0;
    for (int round = 0; round < 5; round++) {
        relay = load_symbol("./small.so", "relay", &handle);
        is_tracing = false;
        call_small(0);
        size_t extra = innermost - wanted;
        is_tracing = true;
        for (int i = 0; i < HABIT; i++)
            call_small(extra);
        void *old_site = site;
        CHECK_PTR(innermost, wanted);
        dlclose(handle);
        relay = load_symbol("./large.so", "relay", &handle);
        call_large(0);
        alike += site == old_site;
        dlclose(handle);
    }
    REQUIRE(alike > 0);
}

#ifdef __x86_64__
void __register_frame(void *table), __deregister_frame(void *table);
static int frame_count;

static NOINLINE void count_frames(struct route *route, int depth)
{
    route->returns[depth] = RETURN_ADDRESS();
    frame_count = backtrace(route->frames, DEEPEST);
}

/* A table that makes the call in `small` the outermost frame comes and goes. */
static void table_registered_over_old_frames(void)
{
    static struct __attribute__((packed)) {
        uint32_t cie_length, cie_id;
        uint8_t cie[12];
        uint32_t fde_length, cie_distance;
        uintptr_t start, size;
        uint32_t end;
    } table = { 16, 0, { 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x07, 16 }, 20, 24, 0, 1, 0 };
    static struct route route = { .steps = { large, small, count_frames } };
    follow_far_down(&route, 0);
    table.start = (uintptr_t)route.returns[2] - 1;
    int counts[3];
    for (int round = 0; round < 3; round++) {
        if (round > 0)
            (round == 1 ? __register_frame : __deregister_frame)(&table);
        for (int i = 0; i < HABIT; i++) {
            follow_far_down(&route, 0);
            CHECK(i == 0 || frame_count == counts[round]);
            counts[round] = frame_count;
        }
    }
    CHECK(counts[0] > 2 + CHAIN_LENGTH && counts[1] == 2 && counts[2] == counts[0]);
}
#endif

#ifdef __x86_64__
#define PROCESSOR_CASES CASE(table_registered_over_old_frames)
#else
#define PROCESSOR_CASES
#endif
MAIN(CASE(changing_stacks), CASE(short_buffers), CASE(more_threads_than_memos),
     CASE(interrupted_by_traces), CASE(abandoned_traces), CASE(other_saved_frame_pointer),
     CASE(other_live_frame_pointer), CASE(other_library_over_old_frames), PROCESSOR_CASES)
