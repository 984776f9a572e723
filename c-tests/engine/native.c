/* What only the native calls and libunwind's flat ones can say. */
#include "support.h"

#include <outwards.h>
#include <ucontext.h>

int backtrace(void **frames, int capacity), unw_backtrace(void **frames, int capacity);
int unw_backtrace2(void **frames, int capacity, void *context, int is_signal_frame);

enum { CAPACITY = 64 };
#define BIT(number) (UINT64_C(1) << (number))

struct result {
    int end;
    size_t count;
    outwards_frame frames[CAPACITY];
};
#define INTO(result) (result).frames, CAPACITY, &(result).count

static bool same_frames(const outwards_frame *left, const outwards_frame *right, size_t count)
{
    return memcmp(left, right, count * sizeof *left) == 0;
}

static void check_is_tail(const struct result *tail, const struct result *whole, size_t from)
{
    CHECK_EQ(tail->end, whole->end);
    CHECK_EQ(tail->count, from < whole->count ? whole->count - from : 0);
    CHECK(same_frames(tail->frames, whole->frames + from, tail->count));
}

static NOINLINE struct result trace_with(size_t skip, size_t capacity)
{
    struct result result;
    outwards_walk_options options = { sizeof options, .skip = skip };
    result.end = outwards_trace(&options, result.frames, capacity, &result.count);
    return result;
}

/* Each trace skips at least the two frames that differ between calls. */
static void skip_and_capacity(void)
{
    struct result whole = trace_with(2, CAPACITY);
    CHECK_EQ(whole.end, OUTWARDS_END_OUTERMOST);
    for (int i = 0; i < CHAIN_LENGTH; i++) {
        CHECK_PTR(whole.frames[i + 1].address, chain_address(i));
        CHECK_EQ(whole.frames[i + 1].flags, 0);
    }
    for (size_t n = 0; n < whole.count + 2; n++) {
        struct result tail = trace_with(2 + n, CAPACITY), head = trace_with(2, n);
        check_is_tail(&tail, &whole, n);
        CHECK_EQ(head.end, n < whole.count ? OUTWARDS_END_BUFFER_FULL : OUTWARDS_END_OUTERMOST);
        CHECK_EQ(head.count, n < whole.count ? n : whole.count);
        CHECK(same_frames(head.frames, whole.frames, head.count));
    }
    CHECK_EQ(trace_with(SIZE_MAX, CAPACITY).count, 0);
}

#ifdef __GLIBC__ /* musl has no getcontext. */
static void flat_calls_agree(void)
{
    void *glibc[CAPACITY], *plain[CAPACITY], *no_context[CAPACITY], *from_context[CAPACITY];
    ucontext_t context;
    getcontext(&context);
    int count = backtrace(glibc, CAPACITY);
    CHECK_EQ(find_chain(glibc, count), 2);
    CHECK_EQ(unw_backtrace(plain, CAPACITY), count);
    CHECK_EQ(unw_backtrace2(no_context, CAPACITY, NULL, 0), count);
    /* On 32-bit PowerPC the kernel fills the context, so it lies within getcontext. */
    int inner = outwards_space_arch(NULL) == OUTWARDS_ARCH_PPC;
    CHECK_EQ(unw_backtrace2(from_context, CAPACITY, UNW_CONTEXT(&context), 0), inner + count);
#ifdef __s390x__
    CHECK_PTR(from_context[0], context.uc_mcontext.gregs[14]);
#else
    CHECK_PTR(from_context[0], CODE(context_ip(&context)));
#endif
    for (int i = 1; i < count; i++)
        CHECK(plain[i] == glibc[i] && no_context[i] == glibc[i] && from_context[inner + i] == glibc[i]);
}
#endif

static struct result drain(outwards_cursor *cursor)
{
    struct result result = { 0 };
    while (!(result.end = outwards_cursor_next(cursor, &result.frames[result.count])))
        REQUIRE(++result.count < CAPACITY);
    return result;
}

static void check_context(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
    struct result whole, tail;
    whole.end = outwards_trace(NULL, INTO(whole));
    CHECK_EQ(whole.end, OUTWARDS_END_OUTERMOST);
    CHECK_PTR(whole.frames[1].address, RETURN_ADDRESS());
    CHECK(whole.frames[1].flags & OUTWARDS_FRAME_SIGNAL_TRAMPOLINE);
    CHECK_PTR(whole.frames[2].address, context_ip(context));
    CHECK_EQ(whole.frames[2].flags, OUTWARDS_FRAME_EXACT);

    tail.end = outwards_trace_context(context, NULL, INTO(tail));
    check_is_tail(&tail, &whole, 2);

    void *flat[CAPACITY];
    CHECK_EQ(unw_backtrace2(flat, CAPACITY, UNW_CONTEXT(context), 1), tail.count);
    for (size_t i = 0; i < tail.count; i++)
        CHECK_PTR(flat[i], tail.frames[i].address);

    outwards_cursor cursor;
    outwards_frame frame;
    CHECK_EQ(outwards_cursor_init_context(&cursor, context, NULL), OUTWARDS_OK);
    tail = drain(&cursor);
    check_is_tail(&tail, &whole, 2);

    outwards_cursor_init(&cursor, &(outwards_walk_options){ sizeof(outwards_walk_options), .skip = 2 });
    CHECK_EQ(outwards_cursor_next(&cursor, &frame), OUTWARDS_OK);
    CHECK_EQ(outwards_cursor_source(&cursor), OUTWARDS_SOURCE_SIGNAL_FRAME);
    CHECK_PTR(outwards_cursor_stack_pointer(&cursor), context_sp(context));
}

static void signal_context(void)
{
    on_signal(SIGUSR1, check_context);
    raise(SIGUSR1);
    use_signal_stack(256 << 10);
    raise(SIGUSR1);
}

/* Each frame's registers must be enough to walk on from it. */
static void cursor_frame_by_frame(void)
{
    outwards_cursor cursor, copy;
    outwards_walk_options resume = { sizeof resume, .flags = OUTWARDS_WALK_FROM_RETURN_ADDRESS };
    CHECK_EQ(outwards_cursor_init(&cursor, NULL), OUTWARDS_OK);
    copy = cursor;
    struct result whole = drain(&copy), tail;
    CHECK_EQ(whole.end, OUTWARDS_END_OUTERMOST);
    CHECK_PTR(whole.frames[2].address, chain_address(0));
    CHECK_EQ(drain(&copy).end, OUTWARDS_END_OUTERMOST);

    uint64_t previous_sp = 0;
    for (size_t i = 0; i < whole.count; i++) {
        outwards_frame frame;
        outwards_registers registers;
        CHECK_EQ(outwards_cursor_next(&cursor, &frame), OUTWARDS_OK);
        CHECK(same_frames(&frame, &whole.frames[i], 1));
        uint64_t sp = outwards_cursor_stack_pointer(&cursor);
        CHECK(sp > previous_sp);
        CHECK_EQ(sp > (uintptr_t)&cursor, i > 0);
        CHECK_EQ(outwards_cursor_source(&cursor) == OUTWARDS_SOURCE_START, i == 0);
        previous_sp = sp;

        CHECK_EQ(outwards_cursor_registers(&cursor, &registers), OUTWARDS_OK);
        CHECK_EQ(registers.values[OUTWARDS_REGISTER_SP], sp);
        CHECK_EQ(registers.values[OUTWARDS_REGISTER_IP], frame.address);
        tail.end = outwards_trace_registers(NULL, &registers, &resume, INTO(tail));
        check_is_tail(&tail, &whole, i);
    }
}

/* ---- A parked green thread, walked from its registers ---- */

enum { STACK = 64 << 10 };
#ifdef __GLIBC__
static ucontext_t scheduler, green;
static outwards_registers parked;
static struct result seen_from_inside;

static NOINLINE void park(void)
{
    outwards_cursor cursor;
    outwards_frame frame;
    outwards_cursor_init(&cursor, NULL);
    outwards_cursor_next(&cursor, &frame);
    outwards_cursor_registers(&cursor, &parked);
    uint64_t needed = BIT(OUTWARDS_REGISTER_IP) | BIT(OUTWARDS_REGISTER_SP) | BIT(OUTWARDS_REGISTER_FP);
#ifdef __thumb__
    needed |= BIT(7);
#endif
    parked.mask &= needed;
    seen_from_inside.end = outwards_trace(NULL, INTO(seen_from_inside));
    seen_from_inside.frames[0] = frame;
    swapcontext(&green, &scheduler);
}

static void green_main(void)
{
    /* This frame can only be found through the frame pointer. */
    __asm__ volatile("" : : "r"(__builtin_alloca(getpid() % 128)) : "memory");
    call_beneath_chain(park);
}

static struct result walk_parked(uint64_t stack_start, uint64_t stack_end)
{
    outwards_walk_options options = { sizeof options, .flags = OUTWARDS_WALK_FROM_RETURN_ADDRESS,
                                      .stack_start = stack_start, .stack_end = stack_end };
    struct result whole, stepped;
    outwards_cursor cursor;
    whole.end = outwards_trace_registers(NULL, &parked, &options, INTO(whole));
    CHECK_EQ(outwards_cursor_init_registers(&cursor, NULL, &parked, &options), OUTWARDS_OK);
    stepped = drain(&cursor);
    check_is_tail(&stepped, &whole, 0);
    CHECK(whole.count <= seen_from_inside.count);
    CHECK(same_frames(whole.frames, seen_from_inside.frames, whole.count));
    return whole;
}

static void explicit_registers_and_bounds(void)
{
    char *stack = map_guarded(STACK);
    getcontext(&green);
    green.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK };
    makecontext(&green, green_main, 0);
    swapcontext(&scheduler, &green);

    uint64_t start = (uintptr_t)stack, end = start + STACK, sp = parked.values[OUTWARDS_REGISTER_SP];
    CHECK_PTR(seen_from_inside.frames[2].address, chain_address(0));
    struct result whole = walk_parked(start, end);
    check_is_tail(&whole, &seen_from_inside, 0);
    CHECK_EQ(whole.count, 2 + CHAIN_LENGTH + 1);
    CHECK_EQ(whole.end, OUTWARDS_END_OUTERMOST);

    /* What lies beyond the bound is overwritten, so reading it would give a wrong frame. */
    CHECK_EQ(walk_parked(end - 8, end).count, 1);
    size_t previous = whole.count;
    for (; end > sp; end--) {
        struct result part = walk_parked(start, end);
        CHECK(part.count <= previous);
        CHECK(part.count == whole.count || part.end == OUTWARDS_END_UNREADABLE);
        previous = part.count;
        stack[end - start - 1] = 0x11;
    }
    CHECK_EQ(previous, 1);
}
#define CONTEXT_CASES CASE(flat_calls_agree), CASE(explicit_registers_and_bounds),
#else
#define CONTEXT_CASES
#endif

static void reasons_for_ending(void)
{
    struct result result;
    outwards_registers registers = { .mask = BIT(OUTWARDS_REGISTER_IP) | BIT(OUTWARDS_REGISTER_SP) };
    outwards_walk_options options = { sizeof options, .flags = OUTWARDS_WALK_FROM_RETURN_ADDRESS };
    char *zeros = map_guarded(STACK);

    registers.values[OUTWARDS_REGISTER_IP] = (uintptr_t)chain_address(0);
    registers.values[OUTWARDS_REGISTER_SP] = (uintptr_t)zeros + STACK;
    int end = outwards_trace_registers(NULL, &registers, &options, INTO(result));
    CHECK(end == OUTWARDS_END_UNREADABLE || end == OUTWARDS_END_UNKNOWN_REGISTER);
    CHECK_EQ(result.count, 1);

    registers.values[OUTWARDS_REGISTER_IP] = (uintptr_t)zeros + 64;
    registers.values[OUTWARDS_REGISTER_SP] = (uintptr_t)zeros;
    *(uintptr_t *)zeros = 8; /* On PowerPC a zero would end the back chain. */
    CHECK_EQ(outwards_trace_registers(NULL, &registers, &options, INTO(result)), OUTWARDS_END_NO_RULE);
    CHECK_EQ(result.count, 1);

    for (int status = OUTWARDS_ERROR_BAD_TABLE; status <= OUTWARDS_END_UNKNOWN_REGISTER; status++)
        for (int other = status + 1; other <= OUTWARDS_END_UNKNOWN_REGISTER + 1000; other++)
            CHECK(strcmp(outwards_strerror(status), outwards_strerror(other)) != 0);
}

static void option_structs_of_other_versions(void)
{
    struct result result;
    struct {
        outwards_walk_options known;
        uint64_t newer;
    } options = { { sizeof options, .skip = 2 }, 0 };
    CHECK_EQ(outwards_trace(&options.known, INTO(result)), OUTWARDS_END_OUTERMOST);
    CHECK_PTR(result.frames[0].address, chain_address(0));
    options.newer = 1;
    CHECK_EQ(outwards_trace(&options.known, INTO(result)), OUTWARDS_ERROR_UNSUPPORTED);

    options.known.flags = BIT(63);
    options.known.size = sizeof options.known;
    CHECK_EQ(outwards_trace(&options.known, INTO(result)), OUTWARDS_ERROR_UNSUPPORTED);
    options.known.size = offsetof(outwards_walk_options, flags);
    CHECK_EQ(outwards_trace(&options.known, INTO(result)), OUTWARDS_END_OUTERMOST);
    options.known.size = 0;
    CHECK_EQ(outwards_trace(&options.known, INTO(result)), OUTWARDS_ERROR_UNSUPPORTED);
    CHECK_EQ(result.count, 0);
}

static void bad_input(void)
{
    void *flat[1] = { flat };
    CHECK_EQ(backtrace(flat, 0) | backtrace(flat, -1) | backtrace(NULL, 5), 0);
    CHECK_EQ(unw_backtrace(flat, INT32_MIN) | unw_backtrace2(NULL, 5, NULL, 0), 0);
    CHECK_PTR(flat[0], flat);

    struct result result;
    outwards_registers registers = { .mask = BIT(OUTWARDS_REGISTER_IP) };
    outwards_walk_options reversed = { sizeof reversed, .stack_start = 2, .stack_end = 1 };
    CHECK_EQ(outwards_trace(NULL, NULL, 0, &result.count), OUTWARDS_END_BUFFER_FULL);
    CHECK_EQ(outwards_trace(NULL, NULL, 1, &result.count), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_trace(NULL, result.frames, 1, NULL), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_trace(&reversed, INTO(result)), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_trace_context(NULL, NULL, INTO(result)), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_trace_registers(NULL, NULL, NULL, INTO(result)), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_trace_registers(NULL, &registers, NULL, INTO(result)),
             OUTWARDS_ERROR_MISSING_REGISTER);

    outwards_cursor cursor;
    CHECK_EQ(outwards_cursor_init(NULL, NULL), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_cursor_init(&cursor, NULL), OUTWARDS_OK);
    CHECK_EQ(outwards_cursor_next(&cursor, NULL), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_cursor_registers(&cursor, NULL), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_cursor_init_context(&cursor, NULL, NULL), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_cursor_next(&cursor, result.frames), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_cursor_next(NULL, result.frames), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_cursor_source(NULL), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_cursor_stack_pointer(NULL), 0);
}

MAIN(CASE(skip_and_capacity), CASE(signal_context), CASE(cursor_frame_by_frame), CONTEXT_CASES
     CASE(reasons_for_ending), CASE(option_structs_of_other_versions), CASE(bad_input))
