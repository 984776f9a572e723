/* jitdump files, in this process and for samples. */
#include "dump_writer.h"

static void check_line(uint64_t address, const char *file, uint32_t line)
{
    outwards_location at = locate(NULL, address);
    CHECK_STR(or_none(at.file), file);
    CHECK_EQ(at.line, line);
}

static void has_names_and_lines(void)
{
    uint64_t code = map_code(4096);
    CHECK_NAME(NULL, code, "(none)");
    open_dump();
    describe_lines(code, code + 8);
    load(1, code, 100, "plain");
    /* As V8 and LLVM have them. */
    describe_lines(code + 128, code + 128 + 64);
    load(2, code + 128, 48, "shifted");
    load(3, code + 256, 48, "bare");
    CHECK_NAME(NULL, code + 99, "plain");
    CHECK_NAME(NULL, code + 100, "(none)");
    check_line(code + 7, "(none)", 0);
    check_line(code + 8, "a.js", 10);
    check_line(code + 39, "a.js", 20);
    check_line(code + 99, "b.js", 30);
    check_line(code + 128, "a.js", 10);
    check_line(code + 160, "b.js", 30);
    check_line(code + 256, "(none)", 0);

    begin_load(4, code, 16, "successor");
    seal();
    flush(record.size - 1);
    CHECK_NAME(NULL, code, "plain");
    CHECK_PTR(locate(NULL, code + 100).problem, NULL);
    flush(1);
    CHECK_NAME(NULL, code, "successor");
}

static void follows_moved_code(void)
{
    uint64_t code = map_code(4096);
    open_dump();
    describe_lines(code, code);
    load(1, code, 64, "mover");
    for (uint64_t old = code; old < code + 64; old += 32) {
        begin(MOVE, 2);
        PUT(uint32_t, getpid(), getpid());
        PUT(uint64_t, old + 32, old, old + 32, 64, 1);
        end();
    }
    CHECK_NAME(NULL, code + 63, "(none)");
    CHECK_NAME(NULL, code + 127, "mover");
    CHECK_EQ(locate(NULL, code + 127).start, code + 64);
    check_line(code + 80, "a.js", 20);
}

static void damage_costs_only_its_own_part(void)
{
    uint64_t code = map_code(4096);
    open_dump();
    describe_lines(code, code + 1000);
    load(1, code, 64, "lineless");
    begin(77, 2);
    end();
    begin(LOAD, 3);
    end();
    load(4, code + 64, 64, "sound");
    PUT(uint32_t, LOAD, 3, 0, 0);
    flush(record.size);
    load(5, code + 128, 64, "beyond");
    CHECK_NAME(NULL, code, "lineless");
    CHECK_PROBLEM(NULL, code, "lines in the jitdump are corrupt");
    CHECK_NAME(NULL, code + 64, "sound");
    CHECK_PTR(locate(NULL, code + 64).problem, NULL);
    CHECK_NAME(NULL, code + 128, "(none)");
    CHECK_PROBLEM(NULL, code + 128, ".dump is partly corrupt");
}

static void samples_get_the_code_of_their_time(void)
{
    enum { CODE_START = 0x10000, CALLERS = 0x10800, VERSIONS = 100, STEP = 1000000 };
    outwards_space *space = new_space(OUTWARDS_ARCH_X86_64);
    outwards_frame frames[VERSIONS + 1][2];
    char name[16];
    open_dump();
    add_mapping(space, CODE_START, 0x1000, "//anon");
    add_mapping(space, 0x20000, 0x1000, dump_path);
    for (int i = 1; i <= VERSIONS; i++) {
        snprintf(name, sizeof name, "%d", i);
        describe_frame(CODE_START + i % 4, 50, 8 + i % 8 * 8);
        load(i * STEP, CODE_START + i % 4, 50, name);
    }
    for (int i = 0; i <= VERSIONS; i++)
        walk_sample(space, CODE_START + 10, CALLERS, i * STEP + STEP / 2, frames[i]);
    CHECK_PTR(locate_frame(space, frames[0][0], 0).function, NULL);
    for (int i = 1; i <= VERSIONS; i++) {
        CHECK_EQ(atoi(or_none(locate_frame(space, frames[i][0], 0).function)), i);
        CHECK_EQ(frames[i][1].address, CALLERS + i % 8);
    }
    CHECK_NAME(space, CODE_START + 10, name);
    outwards_space_destroy(space);

    space = new_space(OUTWARDS_ARCH_X86_64);
    CHECK_EQ(outwards_space_set_jitdump(space, dump_path), OUTWARDS_OK);
    CHECK_STR(or_none(locate_frame(space, frames[7][0], 0).function), "7");
    outwards_space_destroy(space);
}

#ifdef __x86_64__
static uint64_t puzzle;
static int whole_traces;

static void trace_through_puzzle(void)
{
    void *frames[64];
    outwards_frame native[64];
    size_t count;
    outwards_trace(NULL, native, COUNT(native), &count);
    for (size_t i = 0; i < count; i++)
        frames[i] = (void *)native[i].address;
    whole_traces += find_chain(frames, count) >= 0;
}

/* Its way out leads through memory, and it has no frame pointer. */
static void a_table_serves_where_instructions_do_not(void)
{
    /* push %rbp; push $0; push %rsi; xor %ebp,%ebp; call *%rdi; pop %rax; jmp *(%rax) */
    static const char enter[] = "\x55\x6a\x00\x56\x31\xed\xff\xd7\x58\xff\x20", leave[] = "\x58\x5d\xc3";
    char *page = (char *)(puzzle = map_code(4096)), *way_out = page + 2048;
    REQUIRE(mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    memcpy(page, enter, sizeof enter);
    memcpy(way_out, leave, sizeof leave);
    open_dump();
    describe_frame(puzzle, sizeof enter, 32);
    load(1, puzzle, sizeof enter, "puzzle");
    void (*volatile call)(void (*)(void), char **) = (void *)page;
    call(trace_through_puzzle, &way_out);
    CHECK_EQ(whole_traces, 0);
    CHECK_NAME(NULL, puzzle, "puzzle");
    call(trace_through_puzzle, &way_out);
    CHECK_EQ(whole_traces, 1);
}
#define OWN_CASES , CASE(a_table_serves_where_instructions_do_not)
#else
#define OWN_CASES
#endif

MAIN(CASE(has_names_and_lines), CASE(follows_moved_code), CASE(damage_costs_only_its_own_part),
     CASE(samples_get_the_code_of_their_time) OWN_CASES)
