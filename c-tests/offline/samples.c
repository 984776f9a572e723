/* Samples of this process, unwound as another process's would be. */
#include "recording.h"

#include <sys/resource.h>

#define EACH_SAMPLE(name) \
    for (struct recorded_sample *name = recording.samples; name < recording.samples + SAMPLE_COUNT; name++)

static outwards_space *space;
static outwards_frame frames[MOST_FRAMES];
static size_t count;

static void begin(void)
{
    record();
    CHECK_EQ(outwards_space_arch(NULL), recording.arch);
    space = recorded_space(recording.arch, NULL, 0);
}

static int trace(const outwards_sample *sample)
{
    return outwards_trace_sample(space, sample, NULL, frames, MOST_FRAMES, &count);
}

static void all_mappings(void)
{
    begin();
    check_samples(space);
}

/* perf reports no others, and mostly no build ids. */
static void code_mappings_alone(void)
{
    record();
    space = recorded_space(recording.arch, NULL, recording.mapping_count);
    for (size_t i = recording.mapping_count; i-- > 0;) {
        outwards_mapping mapping = mapping_of(&recording.mappings[i]);
        mapping.build_id_size = 0;
        if (recording.mappings[i].is_code)
            CHECK_EQ(outwards_space_add_mapping(space, &mapping), OUTWARDS_OK);
    }
    check_samples(space);
}

static void names_are_those_of_live_traces(void)
{
    begin();
    EACH_SAMPLE(recorded)
        for (size_t i = 0; i < recorded->count; i++) {
            outwards_location live = { .size = sizeof live, .inlined = true }, offline = live;
            for (size_t depth = 0; live.inlined; depth++) {
                CHECK_EQ(outwards_lookup(NULL, &recorded->frames[i], depth, &live), OUTWARDS_OK);
                CHECK_EQ(outwards_lookup(space, &recorded->frames[i], depth, &offline), OUTWARDS_OK);
                CHECK_EQ(offline.offset, live.offset);
                /* Only the copy of the vDSO has section headers, and so perhaps more names. */
                if (strcmp(offline.module, "[vdso]") == 0)
                    break;
                CHECK_STR(offline.function ? offline.function : "", live.function ? live.function : "");
                CHECK_EQ(offline.line, live.line);
                CHECK_EQ(offline.start, live.start);
            }
        }
}

static const char *printed(const outwards_space *in, int end, char text[static 8192])
{
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    CHECK_EQ(outwards_print(in, frames, count, end, NULL, ends[1]), OUTWARDS_OK);
    ssize_t length = read(ends[0], text, 8191);
    REQUIRE(length > 0);
    text[length] = 0;
    return text;
}

static void printing(void)
{
    begin();
    static char whole[8192], cut[8192];
    outwards_sample sample = sample_of(recording.samples);
    CHECK(strstr(printed(space, trace(&sample), whole), "busy_loop") && strstr(whole, "capture.c:"));
    sample.stack_size = 0;
    CHECK(strstr(printed(space, trace(&sample), cut), "too short"));
}

static void cursor_and_registers(void)
{
    begin();
    EACH_SAMPLE(recorded) {
        outwards_sample sample = sample_of(recorded);
        outwards_cursor cursor;
        outwards_registers registers;
        CHECK_EQ(outwards_cursor_init_sample(&cursor, space, &sample, NULL), OUTWARDS_OK);
        CHECK_EQ(outwards_cursor_registers(&cursor, &registers), OUTWARDS_OK);
        CHECK_EQ(registers.values[OUTWARDS_REGISTER_SP], recorded->sp);
        outwards_walk_options copy = {
            .size = sizeof copy, .stack_copy = recorded->stack,
            .stack_start = recorded->sp, .stack_end = recorded->sp + recorded->stack_size,
        };
        for (int round = 0; round < 2; round++) {
            int end;
            for (count = 0; (end = outwards_cursor_next(&cursor, &frames[count])) == OUTWARDS_OK;)
                REQUIRE(++count < MOST_FRAMES);
            CHECK_EQ(end, recorded->end);
            CHECK_EQ(count, recorded->count);
            check_frames(recorded, frames, count);
            CHECK_EQ(outwards_cursor_init_registers(&cursor, space, &registers, &copy), OUTWARDS_OK);
        }
        CHECK_EQ(outwards_trace_registers(space, &registers, &copy, frames, MOST_FRAMES, &count), recorded->end);
        CHECK_EQ(count, recorded->count);
        check_frames(recorded, frames, count);
        CHECK_EQ(outwards_trace_registers(NULL, &registers, &copy, frames, MOST_FRAMES, &count), OUTWARDS_ERROR_ARGUMENT);
    }
}

/* Each copy ends at an inaccessible page. */
static void short_stacks(void)
{
    begin();
    char *end = map_guarded(MOST_STACK_BYTES) + MOST_STACK_BYTES;
    uint64_t seed = 7, truncated = 0;
    EACH_SAMPLE(recorded)
        for (size_t size = 0; size < recorded->stack_size; size += 1 + next_random(&seed) % 200) {
            outwards_sample sample = sample_of(recorded);
            sample.stack = memcpy(end - size, recorded->stack, sample.stack_size = size);
            int status = trace(&sample);
            CHECK(count > 0);
            check_frames(recorded, frames, count);
            truncated += count < recorded->count;
            if (count < recorded->count)
                CHECK_EQ(status, OUTWARDS_END_STACK_TRUNCATED);
        }
    CHECK(truncated >= SAMPLE_COUNT);
}

static void damaged_samples(void)
{
    begin();
    char *end = map_guarded(MOST_STACK_BYTES) + MOST_STACK_BYTES;
    uint64_t seed = 11;
    for (int round = 0; round < 20000; round++) {
        struct recorded_sample damaged = recording.samples[round % SAMPLE_COUNT];
        damaged.stack = memcpy(end - damaged.stack_size, damaged.stack, damaged.stack_size);
        for (int i = 0; i < 4; i++) {
            uint64_t choices[] = { next_random(&seed), -(next_random(&seed) % 64), damaged.sp + next_random(&seed) % 4096,
                                   damaged.frames[next_random(&seed) % damaged.count].address + next_random(&seed) % 64 };
            uintptr_t value = choices[next_random(&seed) % COUNT(choices)];
            damaged.registers[next_random(&seed) % 64] = value;
            memcpy(damaged.stack + next_random(&seed) % (damaged.stack_size / sizeof value) * sizeof value, &value, sizeof value);
        }
        outwards_sample sample = sample_of(&damaged);
        CHECK(trace(&sample) > 0);
    }
}

static void unwind_often(void)
{
    for (int round = 0; round < 5; round++)
        check_samples(space);
}

static void threads_at_once(void)
{
    begin();
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(unwind_often);
    for (size_t i = 0; i < COUNT(threads); i++)
        join_thread(threads[i]);
}

static long peak_kibibytes_after(int processes)
{
    for (int i = 0; i < processes; i++) {
        outwards_space_destroy(space);
        space = recorded_space(recording.arch, NULL, 0);
        EACH_SAMPLE(recorded) {
            outwards_sample sample = sample_of(recorded);
            CHECK_EQ(trace(&sample), recorded->end);
        }
    }
    struct rusage usage;
    REQUIRE(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_maxrss;
}

static void memory_does_not_grow(void)
{
    begin();
    long before = peak_kibibytes_after(10);
    CHECK(peak_kibibytes_after(1000) - before < 512);
}

static void bad_samples(void)
{
    begin();
    outwards_sample good = sample_of(recording.samples), bad = good;
    bad.abi = 0;
    CHECK_EQ(trace(&bad), OUTWARDS_ERROR_MISSING_REGISTER);
    bad.abi = 3;
    CHECK_EQ(trace(&bad), OUTWARDS_ERROR_ARGUMENT);
    bad = good, bad.registers = NULL;
    CHECK_EQ(trace(&bad), OUTWARDS_ERROR_ARGUMENT);
    bad = good, bad.stack = NULL;
    CHECK_EQ(trace(&bad), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(trace(NULL), OUTWARDS_ERROR_ARGUMENT);

    struct recorded_sample without_sp = recording.samples[0];
    without_sp.mask = 0;
    for (int number = 0, from = 0, to = 0; number < 64; number++)
        if (good.mask >> number & 1 && good.registers[from++] != without_sp.sp) {
            without_sp.mask |= 1ULL << number;
            without_sp.registers[to++] = good.registers[from - 1];
        }
    bad = sample_of(&without_sp);
    CHECK_EQ(trace(&bad), OUTWARDS_ERROR_MISSING_REGISTER);
    CHECK_EQ(count, 0);

    CHECK_EQ(outwards_space_create(62, NULL, &space), OUTWARDS_ERROR_ARCH);
    CHECK_EQ(trace(&good), OUTWARDS_ERROR_ARGUMENT);
    static const uint32_t all[] = {
        OUTWARDS_ARCH_X86_64, OUTWARDS_ARCH_AARCH64, OUTWARDS_ARCH_PPC64LE, OUTWARDS_ARCH_PPC64, OUTWARDS_ARCH_S390X,
        OUTWARDS_ARCH_RISCV64, OUTWARDS_ARCH_I386, OUTWARDS_ARCH_ARM, OUTWARDS_ARCH_PPC,
    };
    for (size_t i = 0; i < COUNT(all); i++) {
        CHECK_EQ(outwards_space_create(all[i], NULL, &space), OUTWARDS_OK);
        CHECK_EQ(outwards_space_arch(space), all[i]);
    }
    good.abi = OUTWARDS_SAMPLE_ABI_64;
    CHECK_EQ(trace(&good), OUTWARDS_ERROR_ARCH);
}

MAIN(CASE(all_mappings), CASE(code_mappings_alone), CASE(names_are_those_of_live_traces), CASE(printing),
     CASE(cursor_and_registers),
     CASE(short_stacks), CASE(damaged_samples), CASE(threads_at_once), CASE(memory_does_not_grow),
     CASE(bad_samples))
