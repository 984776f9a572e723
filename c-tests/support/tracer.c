/* To add an interface, give it an adapter here and list it in tests/c/engine/mod.rs. */
#include "tracer.h"

#include <outwards.h>
#include <unwind.h>

#define UNW_LOCAL_ONLY
#include <libunwind.h>

/* Not every C library has <execinfo.h>. */
int backtrace(void **frames, int capacity);
void backtrace_symbols_fd(void *const *frames, int count, int descriptor);

static __thread char *stack_pointer;

static NOINLINE void note_stack_pointer(void)
{
    stack_pointer = __builtin_frame_address(0);
}

char *stack_pointer_at_trace(void)
{
    return stack_pointer;
}

/* ---- Adapters. The first frame of each is in the adapter itself. ---- */

static NOINLINE int through_backtrace(void **frames, int capacity)
{
    note_stack_pointer();
    return backtrace(frames, capacity);
}

static NOINLINE int through_native(void **frames, int capacity)
{
    outwards_frame wide[capacity];
    size_t count;
    note_stack_pointer();
    CHECK(outwards_trace(NULL, wide, capacity, &count) > 0);
    for (size_t i = 0; i < count; i++)
        frames[i] = (void *)(uintptr_t)wide[i].address;
    return count;
}

static NOINLINE int through_cursor(void **frames, int capacity)
{
    outwards_cursor cursor;
    outwards_frame frame;
    int count = 0;
    note_stack_pointer();
    CHECK_EQ(outwards_cursor_init(&cursor, NULL), OUTWARDS_OK);
    while (count < capacity && outwards_cursor_next(&cursor, &frame) == OUTWARDS_OK)
        frames[count++] = (void *)(uintptr_t)frame.address;
    return count;
}

static NOINLINE int through_unw_step(void **frames, int capacity)
{
    unw_context_t context;
    unw_cursor_t cursor;
    unw_word_t address;
    volatile int count = 0;
    note_stack_pointer();
    unw_getcontext(&context);
    CHECK_EQ(unw_init_local(&cursor, &context), 0);
    do {
        CHECK_EQ(unw_get_reg(&cursor, UNW_REG_IP, &address), 0);
        frames[count++] = (void *)address;
    } while (count < capacity && unw_step(&cursor) > 0);
    return count;
}

struct filling {
    void **frames;
    int count, capacity;
};

static _Unwind_Reason_Code store_frame(struct _Unwind_Context *context, void *data)
{
    struct filling *filling = data;
    filling->frames[filling->count++] = (void *)_Unwind_GetIP(context);
    return filling->count < filling->capacity ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static NOINLINE int through_unwind_backtrace(void **frames, int capacity)
{
    struct filling filling = { frames, 0, capacity };
    note_stack_pointer();
    _Unwind_Backtrace(store_frame, &filling);
    /* As in libgcc, a frame at address 0 follows the outermost one. */
    return filling.count - (filling.count > 0 && !frames[filling.count - 1]);
}

typedef int adapter(void **frames, int capacity);

static adapter *chosen_adapter(void)
{
    static const struct {
        const char *name;
        adapter *trace;
    } adapters[] = {
        { "backtrace", through_backtrace },
        { "native", through_native },
        { "cursor", through_cursor },
        { "unw_step", through_unw_step },
        { "_Unwind_Backtrace", through_unwind_backtrace },
    };
    static adapter *_Atomic chosen;
    const char *name = chosen ? NULL : getenv("TRACER");
    for (size_t i = 0; !chosen && i < COUNT(adapters); i++)
        if (!name || strcmp(name, adapters[i].name) == 0)
            chosen = adapters[i].trace;
    REQUIRE(chosen);
    return chosen;
}

NOINLINE int trace_into(void **frames, int capacity)
{
    enum { OWN = 2 }; /* the adapter and this function */
    int count = chosen_adapter()(frames, capacity);
    CHECK(count >= 0 && count <= capacity);
    if (count <= OWN)
        return 0;
    CHECK_PTR(frames[OWN], RETURN_ADDRESS());
    memmove(frames, frames + OWN, (count - OWN) * sizeof *frames);
    return count - OWN;
}

/* ---- Checks ---- */

bool show_trace(const struct trace *trace)
{
    backtrace_symbols_fd(trace->frames, trace->count, STDERR_FILENO);
    say("  the chain starts at %p", chain_address(0));
    return false;
}

int chain_in(const struct trace *trace)
{
    return find_chain(trace->frames, trace->count);
}

int frame_in(const struct trace *trace, const void *address)
{
    return find_frame(trace->frames, trace->count, address);
}

NOINLINE void check_here(void)
{
    struct trace trace;
    TAKE_TRACE(&trace);
    CHECK_TRACE(&trace, chain_in(&trace) > 0 && trace.frames[1] == RETURN_ADDRESS());
}

void check_interrupted(void *context)
{
    struct trace trace;
    TAKE_TRACE(&trace);
    int at = frame_in(&trace, context_ip(context));
    CHECK_TRACE(&trace, at > 0 && chain_in(&trace) >= at);
}

int missed_percent(void)
{
    const char *allowed = getenv("OUTWARDS_TEST_MISSED_PERCENT");
    return allowed ? atoi(allowed) : 0;
}

void check_sampled(void *context)
{
    static __thread int samples, misses;
    if (missed_percent() == 0)
        return check_interrupted(context);
    struct trace trace;
    TAKE_TRACE(&trace);
    int at = frame_in(&trace, context_ip(context));
    CHECK_TRACE(&trace, at > 0);
    misses += chain_in(&trace) < at;
    CHECK_TRACE(&trace, misses * 100 <= (++samples + 500) * missed_percent());
}

struct crossing {
    void *inside_relay, *after_check;
};
static __thread struct crossing *volatile crossing;

static void check_crossing(void *relay_return)
{
    struct trace trace;
    crossing->inside_relay = RETURN_ADDRESS();
    TAKE_TRACE(&trace);
    CHECK_TRACE(&trace, chain_in(&trace) >= 3);
    CHECK_TRACE(&trace, trace.frames[1] == crossing->inside_relay);
    CHECK_TRACE(&trace, trace.frames[2] == relay_return);
    CHECK_TRACE(&trace, trace.frames[3] == crossing->after_check);
}

NOINLINE void *check_relay(relay_function *relay)
{
    struct crossing own = { NULL, RETURN_ADDRESS() }, *interrupted = crossing;
    crossing = &own;
    relay(check_crossing);
    crossing = interrupted;
    CHECK(own.inside_relay);
    return own.inside_relay;
}
