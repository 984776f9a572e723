/* What a runtime's author calls: lines, code for another process's space, and an interpreter's frames. */
#include "generated.h"

static const outwards_code_line lines[] = { { 32, "b.calc", 9, 4 }, { 8, "a.calc", 3, 0 }, { 16, NULL, 5, 2 } };

static void check_lines(const outwards_space *space, uint64_t start)
{
    static const outwards_code_line expected[] = {
        { 7, "(none)", 0, 0 }, { 8, "a.calc", 3, 0 }, { 31, "a.calc", 5, 2 }, { 63, "b.calc", 9, 4 },
    };
    for (const outwards_code_line *it = expected; it < expected + COUNT(expected); it++) {
        outwards_location at = locate(space, start + it->offset);
        CHECK_STR(or_none(at.function), "f");
        CHECK_STR(or_none(at.file), it->file);
        CHECK(at.line == it->line && at.column == it->column);
    }
}

static void registered_code_has_lines(void)
{
    outwards_code code = { .size = sizeof code, .name = "f", .start = map_code(4096), .length = 32,
                           .lines = lines, .line_count = COUNT(lines) };
    outwards_registration *registration;
    CHECK_EQ(outwards_register_code(&code, &registration), OUTWARDS_ERROR_ARGUMENT);
    code.length = 64;
    CHECK_EQ(outwards_register_code(&code, &registration), OUTWARDS_OK);
    check_lines(NULL, code.start);
    const char *file = locate(NULL, code.start + 8).file;
    outwards_unregister_code(registration);
    CHECK_STR(file, "a.calc");
    CHECK_NAME(NULL, code.start, "(none)");
}

static void a_space_is_given_code(void)
{
    outwards_space *space = new_space(OUTWARDS_ARCH_X86_64), *copy;
    uint8_t table[TABLE_SIZE];
    make_table(table, 0x30000, 0x10000, 64, 32);
    outwards_code code = { .size = sizeof code, .name = "f", .start = 0x10000, .length = 64, .lines = lines,
                           .line_count = COUNT(lines), .eh_frame = table, .eh_frame_address = 0x30000 };
    CHECK_EQ(outwards_space_add_code(space, &code), OUTWARDS_ERROR_ARGUMENT);
    code.eh_frame_size = sizeof table - 1;
    CHECK_EQ(outwards_space_add_code(space, &code), OUTWARDS_ERROR_BAD_TABLE);
    code.eh_frame_size = sizeof table;
    CHECK_EQ(outwards_space_add_code(space, &code), OUTWARDS_OK);
    memset(table, 0, sizeof table);

    REQUIRE(outwards_space_copy(space, &copy) == OUTWARDS_OK);
    CHECK_EQ(outwards_space_remove_code(space, 0x10000), OUTWARDS_OK);
    CHECK_EQ(outwards_space_remove_code(space, 0x10000), OUTWARDS_ERROR_ARGUMENT);
    CHECK_NAME(space, 0x10000, "(none)");
    CHECK_NAME(NULL, 0x10000, "(none)");
    outwards_space_destroy(space);
    check_lines(copy, 0x10000);
    outwards_frame frames[2];
    walk_sample(copy, 0x10008, 0x10020, 0, frames);
    CHECK_EQ(frames[1].address, 0x10020 + 3);
    outwards_space_destroy(copy);
}

/* ---- An interpreter, each of whose native frames runs two calls ---- */

struct call {
    uint64_t at;
    const struct call *caller;
};

static const struct call *volatile innermost;
static void *returns_into_run[2];

static uint64_t next_frame(void *data, outwards_interpreter_query *query)
{
    CHECK_PTR(data, &innermost);
    CHECK_EQ(query->thread, 0);
    const struct call *last = query->position, *call = last ? last->caller : innermost;
    if ((uintptr_t)call < query->stack_start || (uintptr_t)call >= query->stack_end)
        return 0;
    query->position = call;
    return call->at;
}

static void run(int depth, void (*leaf)(void));

static NOINLINE void call_out(int depth, void (*leaf)(void))
{
    returns_into_run[depth] = RETURN_ADDRESS();
    depth ? run(depth - 1, leaf) : leaf();
    __asm__ volatile("" ::: "memory");
}

/* AddressSanitizer would move the calls off the stack. */
static NOINLINE __attribute__((no_sanitize_address)) void run(int depth, void (*leaf)(void))
{
    struct call calls[2] = { { 0x1001 + 2 * depth, innermost }, { 0x1000 + 2 * depth, &calls[0] } };
    innermost = &calls[1];
    call_out(depth, leaf);
    innermost = calls[0].caller;
}

static NOINLINE int trace(size_t skip, outwards_frame *frames, size_t capacity, size_t *count)
{
    outwards_walk_options options = { .size = sizeof options, .skip = skip + 2 };
    volatile int end = outwards_trace(&options, frames, capacity, count);
    return end;
}

static size_t expected_calls;

static void check_trace(void)
{
    outwards_frame all[64], part[64];
    size_t count, part_count, calls = 0;
    CHECK_EQ(trace(0, all, COUNT(all), &count), OUTWARDS_END_OUTERMOST);
    for (size_t i = 0; i < count; i++) {
        if (all[i].flags & OUTWARDS_FRAME_INTERPRETED) {
            CHECK_EQ(all[i].address, 0x1000 + calls);
            CHECK_PTR(all[i + 2 - calls % 2].address, returns_into_run[calls / 2]);
            calls++;
        }
    }
    CHECK_EQ(calls, expected_calls);
    for (size_t skip = 0; skip + 3 <= count; skip++) {
        CHECK_EQ(trace(skip, part, 3, &part_count), skip + 3 < count ? OUTWARDS_END_BUFFER_FULL : OUTWARDS_END_OUTERMOST);
        CHECK(part_count == 3 && memcmp(part, all + skip, 3 * sizeof *part) == 0);
    }
}

static void check_in_handler(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    check_trace();
}

static void interrupt(void)
{
    raise(SIGUSR1);
}

static void an_interpreter_adds_its_frames(void)
{
    outwards_interpreter *interpreter;
    CHECK_EQ(outwards_register_interpreter(NULL, NULL, &interpreter), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_register_interpreter(next_frame, (void *)&innermost, &interpreter), OUTWARDS_OK);
    expected_calls = 4;
    run(1, check_trace);
    use_signal_stack(128 << 10);
    on_signal(SIGUSR1, check_in_handler);
    run(1, interrupt);
    outwards_unregister_interpreter(interpreter);
    expected_calls = 0;
    run(1, check_trace);
}

static uint64_t never_ends(UNUSED void *data, UNUSED outwards_interpreter_query *query)
{
    return 0x1000;
}

static void interpreters_are_bounded(void)
{
    outwards_interpreter *all[5];
    for (size_t i = 0; i < COUNT(all); i++)
        CHECK_EQ(outwards_register_interpreter(never_ends, NULL, &all[i]), i < 4 ? OUTWARDS_OK : OUTWARDS_ERROR_NO_MEMORY);
    size_t count;
    CHECK_EQ(trace(SIZE_MAX - 2, NULL, 0, &count), OUTWARDS_END_OUTERMOST);
    for (size_t i = 0; i < COUNT(all); i++)
        outwards_unregister_interpreter(all[i]);
}

MAIN(CASE(registered_code_has_lines), CASE(a_space_is_given_code), CASE(an_interpreter_adds_its_frames),
     CASE(interpreters_are_bounded))
