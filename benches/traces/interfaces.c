/* Each interface as a function that fills an array. Libraries are opened at run time, because they
 * all define the same names. */
#include "bench.h"

#include <dlfcn.h>
#include <link.h>
#include <outwards/libdw.h>
#include <ucontext.h>
#include <unwind.h>

/* Refuses a definition from one of the library's dependencies. */
static void *own_symbol(void *library, const char *name)
{
    struct link_map *expected, *owner;
    Dl_info unused;
    void *address = dlsym(library, name);
    REQUIRE(dlinfo(library, RTLD_DI_LINKMAP, &expected) == 0);
    if (!dladdr1(address, &unused, (void **)&owner, RTLD_DL_LINKMAP) || owner != expected) {
        say("%s does not define %s", expected->l_name, name);
        exit(2);
    }
    return address;
}

/* ---- unw_backtrace ---- */

static int (*flat)(void **, int);

static void bind_flat(void *library)
{
    flat = own_symbol(library, "unw_backtrace");
}

static int trace_flat(void **frames, int capacity)
{
    return flat(frames, capacity);
}

/* ---- unw_step ---- */

struct cursor {
    uint64_t opaque[127];
};
static int (*get_context)(ucontext_t *), (*init_local)(struct cursor *, ucontext_t *);
static int (*step)(struct cursor *), (*get_register)(struct cursor *, int, void **);

static void bind_cursor(void *library)
{
    get_context = own_symbol(library, "_Ux86_64_getcontext");
    init_local = own_symbol(library, "_ULx86_64_init_local");
    step = own_symbol(library, "_ULx86_64_step");
    get_register = own_symbol(library, "_ULx86_64_get_reg");
}

static int trace_cursor(void **frames, int capacity)
{
    enum { RIP = 16 };
    ucontext_t context;
    struct cursor cursor;
    int count = 0;
    get_context(&context);
    init_local(&cursor, &context);
    for (; count < capacity && step(&cursor) > 0; count++)
        get_register(&cursor, RIP, frames + count);
    return count;
}

/* ---- _Unwind_Backtrace ---- */

static __typeof__(_Unwind_Backtrace) *visit_frames;
static __typeof__(_Unwind_GetIP) *get_ip;

struct filling {
    void **next, **end;
};

static void bind_visitor(void *library)
{
    visit_frames = own_symbol(library, "_Unwind_Backtrace");
    get_ip = own_symbol(library, "_Unwind_GetIP");
}

static _Unwind_Reason_Code store_frame(struct _Unwind_Context *context, void *data)
{
    struct filling *filling = data;
    *filling->next++ = (void *)get_ip(context);
    return filling->next < filling->end ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static int trace_visitor(void **frames, int capacity)
{
    struct filling filling = { frames, frames + capacity };
    visit_frames(store_frame, &filling);
    /* The walk ends with a frame at address 0. */
    return filling.next - frames - !filling.next[-1];
}

/* ---- libdwGetBacktrace ---- */

static __typeof__(libdwInit) *open_session;
static __typeof__(libdwGetBacktrace) *get_backtrace;
static __typeof__(backtraceFree) *free_backtrace;
static __thread LibdwSession *session;

static void bind_session(void *library)
{
    open_session = own_symbol(library, "libdwInit");
    get_backtrace = own_symbol(library, "libdwGetBacktrace");
    free_backtrace = own_symbol(library, "backtraceFree");
}

static void start_session(void)
{
    REQUIRE(session = open_session());
}

static int trace_session(void **frames, int capacity)
{
    Backtrace *trace = get_backtrace(session);
    REQUIRE(trace && trace->n_frames <= (size_t)capacity);
    int count = trace->n_frames;
    void **end = frames + count;
    for (const BacktraceChunk *chunk = trace->last; chunk; chunk = chunk->next) {
        end -= chunk->n_frames;
        memcpy(end, chunk->frames, chunk->n_frames * sizeof *end);
    }
    free_backtrace(trace);
    return count;
}

/* ---- Frame pointers, with no check at all ---- */

__thread void *outermost_return;

static void bind_nothing(UNUSED void *library)
{
}

static NOINLINE int trace_frame_pointers(void **frames, int capacity)
{
    struct record {
        struct record *caller;
        void *return_address;
    } *record = __builtin_frame_address(0);
    void *last = outermost_return;
    int count = 0;
    while (count < capacity && (frames[count++] = record->return_address) != last)
        record = record->caller;
    return count;
}

const struct interface *open_interface(const char *name, const char *library)
{
    static const struct interface all[] = {
        { "unw_backtrace", bind_flat, NULL, trace_flat, 0 },
        { "unw_step", bind_cursor, NULL, trace_cursor, 0 },
        { "_Unwind_Backtrace", bind_visitor, NULL, trace_visitor, 0 },
        { "libdwGetBacktrace", bind_session, start_session, trace_session, 1 },
        { "loop", bind_nothing, NULL, trace_frame_pointers, 0 },
    };
    void *handle = dlopen(library, RTLD_NOW);
    if (!handle)
        say("%s", dlerror());
    REQUIRE(handle);
    for (size_t i = 0; i < COUNT(all); i++)
        if (strcmp(all[i].name, name) == 0) {
            all[i].bind(handle);
            return &all[i];
        }
    say("unknown interface %s", name);
    exit(2);
}
