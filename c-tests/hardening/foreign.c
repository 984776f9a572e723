/* Samples, cores, stored reports and traced processes, while the library's calls fail. */
#include "../offline/recording.h"
#include "failing.h"

#include <sys/mman.h>

#ifdef __x86_64__
#include <libunwind-ptrace.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#endif

static int output;

static void print(const outwards_space *space, const outwards_frame *frames, size_t count)
{
    outwards_print_options options = { sizeof options, OUTWARDS_FORMAT_JSON, OUTWARDS_PRINT_ALL_FRAMES };
    succeeded(outwards_print(space, frames, count, 0, &options, output));
    CHECK(strstr(check_report("frames", output), "\"function\"") || !must_succeed());
}

static void fail_each_with_output(void (*work)(void))
{
    REQUIRE((output = memfd_create("output", 0)) >= 0);
    fail_each(work);
}

static void unwind_sample(void)
{
    outwards_space *space, *copy;
    if (!succeeded(outwards_space_create(recording.arch, NULL, &space)))
        return;
    for (size_t i = 0; i < recording.mapping_count; i++) {
        outwards_mapping mapping = mapping_of(&recording.mappings[i]);
        if (recording.mappings[i].is_code)
            succeeded(outwards_space_add_mapping(space, &mapping));
    }
    if (succeeded(outwards_space_copy(space, &copy))) {
        outwards_sample sample = sample_of(recording.samples);
        outwards_frame frames[MOST_FRAMES];
        size_t count;
        CHECK(outwards_trace_sample(copy, &sample, NULL, frames, MOST_FRAMES, &count) > 0);
        check_frames(recording.samples, frames, count);
        CHECK(count == recording.samples->count || !must_succeed());
        print(copy, &(outwards_frame){ (uintptr_t)chain_address(0), 0 }, 1);
        outwards_space_destroy(copy);
    }
    outwards_space_destroy(space);
}

static void samples(void)
{
    record();
    fail_each_with_output(unwind_sample);
}

static void read_core(void)
{
    outwards_space *space;
    if (!succeeded(outwards_space_open_core(getenv("CORE"), NULL, &space)))
        return;
    CHECK_EQ(outwards_space_thread_count(space), 4);
    for (int i = 0; i < 4; i++) {
        outwards_thread thread = { .size = sizeof thread };
        outwards_frame frames[MOST_FRAMES];
        size_t count;
        CHECK_EQ(outwards_space_thread(space, i, &thread), 0);
        int end = outwards_trace_registers(space, &thread.registers, NULL, frames, MOST_FRAMES, &count);
        CHECK(must_succeed() ? end == OUTWARDS_END_OUTERMOST : end > 0);
        check_answer("thread", i, frames, count * sizeof *frames);
        if (i == 0)
            print(space, frames, 1);
    }
    outwards_space_destroy(space);
}

static void core(void)
{
    fail_each_with_output(read_core);
}

static char stored[16 << 10];

static void print_stored(void)
{
    outwards_print_options options = { sizeof options, OUTWARDS_FORMAT_JSON, 0 };
    succeeded(outwards_print_stored(stored, strlen(stored), NULL, 0, &options, output));
    CHECK(strstr(check_report("stored", output), "chain_middle") || !must_succeed());
}

static void stored_report(void)
{
    int ends[2];
    outwards_print_options options = { sizeof options, OUTWARDS_FORMAT_JSON, 0 };
    outwards_frame frame = { (uintptr_t)chain_address(0), 0 };
    REQUIRE(pipe(ends) == 0 && outwards_print(NULL, &frame, 1, 0, &options, ends[1]) == 0);
    REQUIRE(read(ends[0], stored, sizeof stored - 1) > 0);
    fail_each_with_output(print_stored);
}

#ifdef __x86_64__
static void walk_traced(unw_addr_space_t space, void *thread)
{
    unw_cursor_t cursor;
    void *frames[MOST_FRAMES];
    char name[64];
    int count = 0;
    if (!succeeded(unw_init_remote(&cursor, space, thread)))
        return;
    do {
        CHECK_EQ(unw_get_reg(&cursor, UNW_REG_IP, (unw_word_t *)&frames[count]), 0);
        if (frames[count] == chain_address(0) && succeeded(unw_get_proc_name(&cursor, name, sizeof name, NULL)))
            CHECK_STR(name, "chain_middle");
    } while (++count < MOST_FRAMES && unw_step(&cursor) > 0);
    check_answer("traced", 0, frames, count * sizeof *frames);
    CHECK(find_chain(frames, count) > 0 || !must_succeed());
}

static void trace_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        REQUIRE(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
        kill(getpid(), SIGSTOP);
        _exit(0);
    }
    REQUIRE(waitpid(child, NULL, 0) == child);
    unw_addr_space_t space = unw_create_addr_space(&_UPT_accessors, 0);
    void *thread = _UPT_create(child);
    if (succeeded(-!(space && thread)))
        walk_traced(space, thread);
    if (thread)
        _UPT_destroy(thread);
    if (space)
        unw_destroy_addr_space(space);
    REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
}

static void traced_process(void)
{
    fail_each(trace_child);
}

#define X86_64_CASES CASE(traced_process)
#else
#define X86_64_CASES
#endif

MAIN(CASE(samples), CASE(core), CASE(stored_report), X86_64_CASES)
