/* Stacks as language runtimes and coroutine libraries make them: generated code that nobody has
 * registered, return addresses that no call pushed, wrong tables and code that cannot be read.
 * This file is built with frame pointers. */
#include "system_calls.h"
#include "tracer.h"

#include <dlfcn.h>
#include <sys/mman.h>

enum { PAGE = 4096, ARENA = 1 << 20 };

/* Generated functions call `callee(argument)`, or pass both on to the next. */
typedef void generated(void *argument, void *callee);

static char *next_code;
#define EMIT(bytes) (memcpy(next_code, bytes, sizeof bytes - 1), next_code += sizeof bytes - 1)
#define ENTER "\x55\x48\x89\xe5" /* push %rbp; mov %rsp,%rbp */
#define LEAVE "\xc9\xc3"
#define CALL_CALLEE "\xff\xd6" /* call *%rsi */

static char *new_arena(void)
{
    next_code = map_guarded(ARENA);
    REQUIRE(mprotect(next_code, ARENA, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    return next_code;
}

/* Returns the return address. */
static char *emit_call(const char *function)
{
    if (!function)
        return EMIT(CALL_CALLEE);
    int32_t distance = function - (next_code + 5);
    EMIT("\xe8");
    memcpy(next_code, &distance, 4);
    return next_code += 4;
}

/* More branches than any reading follows: test %eax,%eax; je 1f; inc %eax; 1: */
static void emit_long_body(void)
{
    for (int i = 0; i < 1000; i++)
        EMIT("\x85\xc0\x74\x02\xff\xc0");
}

/* The return addresses in generated code, innermost first. */
static void *expected[100], *beyond_caller;
static int expected_count;

static NOINLINE void check_frames(UNUSED void *argument)
{
    struct trace trace;
    TAKE_TRACE(&trace);
    for (int i = 0; i < expected_count; i++)
        CHECK_TRACE(&trace, trace.count > i + 1 && trace.frames[i + 1] == expected[i]);
    CHECK_TRACE(&trace, frame_in(&trace, beyond_caller) == expected_count + 2 && chain_in(&trace) > 0);
}

/* Twice, since the second trace takes what the first has learnt. */
static NOINLINE void run(void *code, void (*callee)(void *), void *argument)
{
    beyond_caller = RETURN_ADDRESS();
    for (volatile int round = 0; round < 2; round++)
        ((generated *)code)(argument, callee);
}

static char *emit_chain(int length)
{
    char *function = NULL;
    for (expected_count = 0; expected_count < length; expected_count++) {
        char *callee = function;
        function = next_code;
        EMIT(ENTER);
        emit_long_body();
        expected[expected_count] = emit_call(callee);
        emit_long_body();
        EMIT(LEAVE);
    }
    return function;
}

int backtrace(void **frames, int capacity);

static long calls_of_last_trace;
static int last_count;

static NOINLINE void count_system_calls(UNUSED void *argument)
{
    void *frames[TRACE_CAPACITY];
    long before = system_calls;
    last_count = backtrace(frames, COUNT(frames));
    calls_of_last_trace = system_calls - before;
}

static void a_chain_of_frame_records_is_crossed_without_reading_it(void)
{
    new_arena();
    char *chain = emit_chain(60);
    run(chain, count_system_calls, NULL);
    CHECK(last_count > 60 && system_calls > 0);
    CHECK_EQ(calls_of_last_trace, 0);
    run(chain, check_frames, NULL);
}

static void return_addresses_that_were_pushed(void)
{
    char *function = new_arena();
    EMIT(ENTER);
    expected[0] = emit_call(NULL);
    EMIT(LEAVE);
    for (expected_count = 1; expected_count < 5; expected_count++) {
        char *callee = function;
        function = next_code;
        /* lea 1f(%rip),%rax; push %rax; jmp callee; nop...; 1: */
        EMIT(ENTER "\x48\x8d\x05\x0e\0\0\0\x50");
        emit_call(callee)[-5] = '\xe9';
        expected[expected_count] = EMIT("\x90\x90\x90\x90\x90\x90\x90\x90");
        EMIT(LEAVE);
    }
    run(function, check_frames, NULL);
}

/* The frame pointer is sound, but the caller's. */
static void a_function_without_a_record_keeps_its_caller(void)
{
    char *inner = new_arena();
    EMIT("\x48\x83\xec\x28"); /* sub $40,%rsp */
    expected[0] = emit_call(NULL);
    EMIT("\x48\x83\xc4\x28\xc3");
    char *middle = next_code;
    EMIT(ENTER);
    expected[1] = emit_call(inner);
    EMIT(LEAVE);
    char *outer = next_code;
    EMIT("\x50"); /* push %rax */
    expected[2] = emit_call(middle);
    emit_long_body();
    EMIT("\x58\xc3");
    expected_count = 3;
    run(outer, check_frames, NULL);
}

/* The caller of an interpreted function finds its stack pointer lowered, above a stale return address. */
static void a_frame_that_its_callee_has_extended(void)
{
    char *interpreted = new_arena();
    EMIT(ENTER);
    expected[0] = emit_call(NULL);
    EMIT("\xc9\xc2\x20\0"); /* leave; ret $32 */
    char *adapter = next_code;
    /* pop %rax; push %rax, five times; jmp interpreted */
    EMIT("\x58\x50\x50\x50\x50\x50");
    emit_call(interpreted)[-5] = '\xe9';
    char *compiled = next_code;
    EMIT(ENTER "\x48\x83\xec\x10"); /* sub $16,%rsp */
    expected[1] = emit_call(adapter);
    EMIT("\x48\x83\xc4\x10\x5d\xc3"); /* add $16,%rsp; pop %rbp; ret */
    expected_count = 2;
    run(compiled, check_frames, NULL);
}

/* Each version returns to the same address. */
static void replace_in_place(char *code)
{
    static const int sizes[] = { 8, 72, 0, 24, 104, 0, 8 };
    for (size_t i = 0; i < COUNT(sizes); i++) {
        next_code = code;
        if (sizes[i] == 0) {
            EMIT(ENTER);
        } else {
            EMIT("\x48\x83\xec.");
            next_code[-1] = sizes[i];
        }
        expected[0] = emit_call(NULL);
        if (sizes[i] == 0) {
            EMIT(LEAVE);
        } else {
            EMIT("\x48\x83\xc4.\xc3");
            next_code[-2] = sizes[i];
        }
        expected_count = 1;
        run(code, check_frames, NULL);
    }
}

__asm__(".text\n.balign 4096\ntext_arena: .skip 4096, 0xcc\n");
extern char text_arena[];
static char data_arena[PAGE] __attribute__((aligned(PAGE)));

static void code_that_is_replaced_in_place(void)
{
    char *arenas[] = { new_arena(), text_arena, data_arena };
    for (size_t i = 0; i < COUNT(arenas); i++) {
        REQUIRE(mprotect(arenas[i], PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
        replace_in_place(arenas[i]);
    }
}

static void *hidden_page;

static NOINLINE void trace_with_hidden_caller(UNUSED void *argument)
{
    struct trace trace;
    REQUIRE(mprotect(hidden_page, PAGE, PROT_NONE) == 0);
    TAKE_TRACE(&trace);
    REQUIRE(mprotect(hidden_page, PAGE, PROT_READ | PROT_EXEC) == 0);
    CHECK_TRACE(&trace, frame_in(&trace, RETURN_ADDRESS()) == 1);
    CHECK_TRACE(&trace, frame_in(&trace, beyond_caller) == 3 && chain_in(&trace) > 0);
}

__asm__(".text\n.balign 4096\n"
        "with_table: .cfi_startproc\n push %rax\n.cfi_def_cfa_offset 16\n call *%rsi\n"
        " pop %rax\n.cfi_def_cfa_offset 8\n ret\n.cfi_endproc\n"
        "without_table: push %rbp\n mov %rsp,%rbp\n call *%rsi\n leave\n ret\n.balign 4096\n");
extern char with_table[], without_table[];

static void code_that_cannot_be_read(void)
{
    char *in_arena = new_arena();
    EMIT(ENTER CALL_CALLEE LEAVE);
    char *functions[] = { with_table, without_table, in_arena };
    for (size_t i = 0; i < COUNT(functions); i++) {
        hidden_page = (void *)((uintptr_t)functions[i] & -PAGE);
        run(functions[i], trace_with_hidden_caller, NULL);
    }
}

/* Its table takes the first argument for the return address, and its code cannot be followed. */
__asm__(".text\n"
        "liar: .cfi_startproc\n push %rbx\n mov %rsp,%rbx\n push %rdi\n push %rdi\n call *%rsi\n"
        " bswap %rbx\n bswap %rbx\n mov %rbx,%rsp\n pop %rbx\n ret\n.cfi_endproc\n"
        "after_function: .cfi_startproc\n xor %eax,%eax\n ret\n.cfi_endproc\n"
        ".balign 64\nafter_padding: .cfi_startproc\n xor %eax,%eax\n ret\n.cfi_endproc\n");
extern char liar[], after_function[], after_padding[];

static NOINLINE void trace_past_junk(void *junk)
{
    struct trace trace;
    TAKE_TRACE(&trace);
    CHECK_TRACE(&trace, frame_in(&trace, RETURN_ADDRESS()) == 1 && frame_in(&trace, junk) < 0);
    CHECK_TRACE(&trace, frame_in(&trace, beyond_caller) == 2 && chain_in(&trace) > 0);
}

static void junk_from_a_wrong_table(void)
{
    void *junk[] = { (void *)0x1234, calloc(1, 64), map_guarded(PAGE) + 64, &junk, &expected,
                     (void *)-8, (void *)(1ul << 40), after_function, after_padding };
    for (size_t i = 0; i < COUNT(junk); i++) {
        say("junk %zu", i);
        run(liar, trace_past_junk, junk[i]);
    }
}

/* Data whose last bytes decode as a call. */
static void junk_that_seems_to_follow_a_call(void)
{
    /* One pointer in 256 has the opcode there, and its upper bytes make a near target. */
    char *pointer = mmap((void *)0x10e8000000, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pointer == (void *)0x10e8000000);
    char **pointers = calloc(8, sizeof pointer);
    pointers[0] = pointer;
    run(liar, trace_past_junk, &pointers[1]);
    /* Chinese text, in UTF-8 */
    char *text = strdup("\xe8\xaa\x9e\xe8\xa8\x80");
    run(liar, trace_past_junk, text + 5);
    char on_stack[] = "local" CALL_CALLEE "data";
    run(liar, trace_past_junk, on_stack + 7);
}

static NOINLINE void trace_to_data(void *const *record)
{
    struct trace trace;
    TAKE_TRACE(&trace);
    CHECK_TRACE(&trace, trace.count == 2 && frame_in(&trace, record[1]) < 0);
}

static void data_is_no_caller_even_on_a_sound_chain(void)
{
    char *code = new_arena();
    /* push %rbp; mov %rdi,%rbp; rol $0,%rsp; call *%rsi; rol $0,%rsp; pop %rbp; ret */
    EMIT("\x55\x48\x89\xfd\x48\xc1\xc4\x00" CALL_CALLEE "\x48\xc1\xc4\x00\x5d\xc3");
    void *data[] = { calloc(1, 64) + 32, map_guarded(PAGE) + 64, &expected[8] };
    for (size_t i = 0; i < COUNT(data); i++) {
        void *record[] = { __builtin_frame_address(0), data[i] };
        run(code, (void (*)(void *))trace_to_data, record);
    }
}

/* Every frame needs reading, from its entry, after a search forwards that fails. */
static void a_trace_stops_reading_when_its_budget_is_spent(void)
{
    enum { DEPTH = 60 };
    char *function = NULL;
    new_arena();
    for (int i = 0; i < DEPTH; i++) {
        char *callee = function;
        function = next_code;
        EMIT("\x55\x31\xed"); /* push %rbp; xor %ebp,%ebp */
        expected[i] = emit_call(callee);
        emit_long_body();
        EMIT("\x5d\xc3");
    }
    run(function, count_system_calls, NULL);
    CHECK(last_count > 4 && last_count < DEPTH);
    /* Later traces go on from what earlier ones have read. */
    for (int i = 0; i < DEPTH / 4; i++)
        run(function, count_system_calls, NULL);
    expected_count = DEPTH;
    run(function, check_frames, NULL);
}

/* No table. The frame pointer is the address of a buffer, which holds 0 and then `argument`. */
__asm__(".pushsection .text\n"
        "points_at_a_buffer:\n"
        "    push %rbp; sub $32,%rsp; mov %rsp,%rbp\n"
        "    movq $0,(%rbp); mov %rdi,8(%rbp)\n"
        "    call *%rsi\n"
        "after_buffers_call:\n"
        "    add $32,%rsp; pop %rbp; ret\n"
        ".popsection");
extern char points_at_a_buffer[], after_buffers_call[];

static void an_old_return_address_in_a_buffer_is_no_frame(void)
{
    expected[0] = after_buffers_call;
    expected_count = 1;
    run(points_at_a_buffer, check_frames, chain_address(1));
}

MAIN(CASE(an_old_return_address_in_a_buffer_is_no_frame),
     CASE(a_chain_of_frame_records_is_crossed_without_reading_it), CASE(return_addresses_that_were_pushed),
     CASE(a_function_without_a_record_keeps_its_caller), CASE(a_frame_that_its_callee_has_extended),
     CASE(code_that_is_replaced_in_place),
     CASE(code_that_cannot_be_read), CASE(junk_from_a_wrong_table), CASE(junk_that_seems_to_follow_a_call),
     CASE(data_is_no_caller_even_on_a_sound_chain), CASE(a_trace_stops_reading_when_its_budget_is_spent))
