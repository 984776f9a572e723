/* Mappings that change, and files that are elsewhere, missing or wrong. `OTHER` is another build,
 * and `DEBUG` this program's debug file. */
#include "recording.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

static outwards_space *space;
/* The program's code, which each case adds in its own way. */
static outwards_mapping code;

static void begin(const char *root)
{
    record();
    const struct recorded_mapping *own = recording.mappings;
    while (!own->is_code)
        own++;
    code = mapping_of(own);
    size_t libraries = 0;
    while (strcmp(recording.mappings[libraries].path, own->path) == 0)
        libraries++;
    space = recorded_space(recording.arch, root, libraries);
}

static int add(const char *path)
{
    outwards_mapping mapping = code;
    mapping.path = path;
    mapping.flags = OUTWARDS_MAPPING_REPLACE;
    return outwards_space_add_mapping(space, &mapping);
}

/* Copies a file, or its first `most` bytes, and makes the folders on the way. */
static void copy(const char *from, const char *to, size_t most)
{
    for (const char *slash = to; (slash = strchr(slash + 1, '/'));)
        mkdir(strndup(to, slash - to), 0700);
    FILE *in = fopen(from, "r"), *out = fopen(to, "w");
    REQUIRE(in && out);
    for (int byte; most-- > 0 && (byte = getc(in)) != EOF;)
        putc(byte, out);
    REQUIRE(fclose(in) == 0 && fclose(out) == 0);
}

/* Every walk is true and ends at its first frame in the program. Returns that of the last. */
static outwards_location check_walks_end_in_program(void)
{
    outwards_location at = { .size = sizeof at };
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        outwards_sample sample = sample_of(&recording.samples[i]);
        outwards_frame frames[MOST_FRAMES];
        size_t count;
        CHECK_EQ(outwards_trace_sample(space, &sample, NULL, frames, MOST_FRAMES, &count), OUTWARDS_END_NO_FILE);
        check_frames(&recording.samples[i], frames, count);
        CHECK(frames[count - 1].address - code.start < code.length);
        CHECK_EQ(outwards_lookup(space, &frames[count - 1], 0, &at), OUTWARDS_OK);
        CHECK(!at.function);
    }
    return at;
}

static void check_refused(const char *path, int status, const char *problem)
{
    CHECK_EQ(add(path), status);
    outwards_location at = check_walks_end_in_program();
    CHECK_STR(at.module, path);
    CHECK(strstr(at.problem, path) && strstr(at.problem, problem));
}

static void mappings_change(void)
{
    begin(NULL);
    CHECK(!check_walks_end_in_program().module);
    CHECK_EQ(outwards_space_add_mapping(space, &code), OUTWARDS_OK);
    check_samples(space);

    outwards_mapping part = { .size = sizeof part, .start = code.start + 1, .length = 1 };
    CHECK_EQ(outwards_space_add_mapping(space, &part), OUTWARDS_ERROR_OVERLAP);
    CHECK_EQ(outwards_space_add_mapping(space, &code), OUTWARDS_ERROR_OVERLAP);
    part.flags = OUTWARDS_MAPPING_REPLACE;
    CHECK_EQ(outwards_space_add_mapping(space, &part), OUTWARDS_OK);
    check_samples(space);
    part.length = 0;
    CHECK_EQ(outwards_space_add_mapping(space, &part), OUTWARDS_ERROR_ARGUMENT);
    part.length = UINT64_MAX;
    CHECK_EQ(outwards_space_add_mapping(space, &part), OUTWARDS_ERROR_ARGUMENT);

    outwards_space *forked;
    CHECK_EQ(outwards_space_copy(space, &forked), OUTWARDS_OK);
    CHECK_EQ(outwards_space_remove_mapping(space, code.start, code.length), OUTWARDS_OK);
    CHECK(!check_walks_end_in_program().module);
    outwards_space_destroy(space);
    check_samples(forked);
}

/* Random changes, against an array that has the owner of each page. */
static void table_agrees_with_a_model(void)
{
    enum { PAGES = 64, PAGE = 4096 };
    static const char *const paths[] = { NULL, "/absent/a", "/absent/b", "/absent/c" };
    struct { const char *path; uint64_t offset; } model[PAGES] = { 0 };
    uint64_t seed = 3;
    CHECK_EQ(outwards_space_create(outwards_space_arch(NULL), NULL, &space), OUTWARDS_OK);
    for (int round = 0; round < 500; round++) {
        uint64_t first = next_random(&seed) % PAGES, pages = 1 + next_random(&seed) % (PAGES - first) / 3;
        outwards_mapping mapping = {
            .size = sizeof mapping, .start = first * PAGE, .length = pages * PAGE, .flags = OUTWARDS_MAPPING_REPLACE,
            .file_offset = next_random(&seed) % 4 * PAGE, .path = paths[next_random(&seed) % COUNT(paths)],
        };
        if (mapping.path)
            CHECK_EQ(outwards_space_add_mapping(space, &mapping), OUTWARDS_ERROR_FILE_MISSING);
        else
            CHECK_EQ(outwards_space_remove_mapping(space, mapping.start, mapping.length), OUTWARDS_OK);
        for (uint64_t i = 0; i < pages; i++)
            model[first + i].path = mapping.path, model[first + i].offset = mapping.file_offset + i * PAGE;
        for (int page = 0; page < PAGES; page++) {
            outwards_location at = { .size = sizeof at };
            CHECK_EQ(outwards_lookup(space, &(outwards_frame){ page * PAGE, OUTWARDS_FRAME_EXACT }, 0, &at), OUTWARDS_OK);
            CHECK_STR(at.module ? at.module : "", model[page].path ? model[page].path : "");
            CHECK_EQ(at.offset, model[page].path ? model[page].offset : 0);
        }
    }
}

static void wrong_files(void)
{
    begin(NULL);
    REQUIRE(code.build_id_size > 0);
    check_refused("/absent/program", OUTWARDS_ERROR_FILE_MISSING, "is missing");
    check_refused(getenv("OTHER"), OUTWARDS_ERROR_FILE_MISMATCH, "another build");
    check_refused(getenv("DEBUG"), OUTWARDS_ERROR_FILE_MISSING, "only debug information");
    check_refused("/dev/null", OUTWARDS_ERROR_FILE_CORRUPT, "corrupt");
    copy(code.path, "cut", code.file_offset + 2048);
    check_refused("cut", OUTWARDS_ERROR_FILE_CORRUPT, "truncated");
    CHECK_EQ(add(code.path), OUTWARDS_OK);
    check_samples(space);

    code.file_offset = 1ULL << 40;
    CHECK_EQ(add(code.path), OUTWARDS_ERROR_FILE_MISMATCH);
    check_walks_end_in_program();
    bool is_s390x = recording.arch == OUTWARDS_ARCH_S390X;
    CHECK_EQ(outwards_space_create(is_s390x ? OUTWARDS_ARCH_X86_64 : OUTWARDS_ARCH_S390X, NULL, &space), OUTWARDS_OK);
    CHECK_EQ(add(code.path), OUTWARDS_ERROR_FILE_ARCH);
}

static void file_changes_after_it_was_added(void)
{
    begin(NULL);
    copy(code.path, "changing", -1);
    /* A mere copy would be read from its twin, the program. */
    FILE *file = fopen("changing", "a");
    REQUIRE(file && putc(0, file) == 0 && fclose(file) == 0);
    CHECK_EQ(add("changing"), OUTWARDS_OK);
    REQUIRE(truncate("changing", 0) == 0);
    check_walks_end_in_program();
    copy(getenv("OTHER"), "changing", -1);
    CHECK_EQ(add("changing"), OUTWARDS_ERROR_FILE_MISMATCH);
}

/* The libraries are not under the root, but their build ids vouch for the host's. */
static void under_a_root(void)
{
    outwards_space_options absent = { .size = sizeof absent, .root = "absent" };
    CHECK_EQ(outwards_space_create(outwards_space_arch(NULL), &absent, &space), OUTWARDS_ERROR_FILE_MISSING);
    copy("/proc/self/exe", "root/opt/program", -1);
    begin("root/");
    code.build_id_size = 0;
    CHECK_EQ(add(code.path), OUTWARDS_ERROR_FILE_MISSING);
    CHECK_EQ(add("/opt/program"), OUTWARDS_OK);
    check_samples(space);
}

static void by_build_id(void)
{
    REQUIRE(mkdir("store", 0700) == 0);
    begin("store");
    char path[256], *end = path + sprintf(path, "store/.build-id/%02x/", code.build_id[0]);
    for (size_t i = 1; i < code.build_id_size; i++)
        end += sprintf(end, "%02x", code.build_id[i]);
    strcpy(end, "/elf");
    copy(code.path, path, -1);
    CHECK_EQ(add(getenv("OTHER")), OUTWARDS_OK);
    check_samples(space);
}

static void nothing_is_guessed(void)
{
    begin(NULL);
    copy(code.path, "replaced", -1);
    CHECK_EQ(add("replaced (deleted)"), OUTWARDS_OK);
    code.build_id_size = 0;
    CHECK_EQ(add("replaced (deleted)"), OUTWARDS_ERROR_FILE_MISSING);
    CHECK_EQ(add("[vdso]"), OUTWARDS_ERROR_FILE_MISSING);
    check_walks_end_in_program();
}

MAIN(CASE(mappings_change), CASE(table_agrees_with_a_model), CASE(wrong_files), CASE(file_changes_after_it_was_added),
     CASE(under_a_root), CASE(by_build_id), CASE(nothing_is_guessed))
