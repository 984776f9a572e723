/* Cuts and damages the core file `CORE`. */
#include "support.h"

#include <fcntl.h>
#include <outwards.h>
#include <sys/stat.h>

enum { THREADS = 4, FRAMES = 64 };

struct trace {
    int end;
    size_t count;
    outwards_frame frames[FRAMES];
};

static int trace_threads(const char *path, struct trace *traces)
{
    outwards_space *space;
    int status = outwards_space_open_core(path, NULL, &space);
    memset(traces, 0, THREADS * sizeof *traces);
    for (size_t i = 0; i < THREADS && i < outwards_space_thread_count(space); i++) {
        outwards_thread thread = { .size = sizeof thread };
        if (outwards_space_thread(space, i, &thread) == OUTWARDS_OK)
            traces[i].end = outwards_trace_registers(space, &thread.registers, NULL, traces[i].frames, FRAMES, &traces[i].count);
    }
    outwards_space_destroy(space);
    return status;
}

/* Makes the copy "damaged", and returns it open. */
static int copy_core(off_t *size)
{
    int from = open(getenv("CORE"), O_RDONLY), to = open("damaged", O_RDWR | O_CREAT | O_TRUNC, 0600);
    REQUIRE(from >= 0 && to >= 0);
    static char buffer[1 << 16];
    *size = 0;
    for (ssize_t count; (count = read(from, buffer, sizeof buffer)) > 0; *size += count)
        REQUIRE(write(to, buffer, count) == count);
    return to;
}

static void cut(void)
{
    struct trace whole[THREADS], part[THREADS];
    CHECK_EQ(trace_threads(getenv("CORE"), whole), OUTWARDS_OK);
    off_t size;
    for (int file = copy_core(&size); size > 0;) {
        size -= size > 1 << 16 ? size / 40 : size > 1000 ? 997 : size;
        REQUIRE(ftruncate(file, size) == 0);
        int status = trace_threads("damaged", part);
        CHECK(status == OUTWARDS_OK || status == OUTWARDS_ERROR_FILE_CORRUPT);
        for (int i = 0; i < THREADS && status == OUTWARDS_OK; i++) {
            CHECK(part[i].count > 0 && memcmp(part[i].frames, whole[i].frames, part[i].count * sizeof(outwards_frame)) == 0);
            if (part[i].count < whole[i].count)
                CHECK(part[i].end == OUTWARDS_END_STACK_TRUNCATED || part[i].end == OUTWARDS_END_NO_FILE);
        }
    }
}

/* The headers and the notes lie at one end of the file or the other. */
static void overwritten(void)
{
    off_t size;
    int file = copy_core(&size), opened = 0;
    uint64_t seed = 5;
    for (int round = 0; round < 2000; round++) {
        off_t near = next_random(&seed) % (round % 2 ? 2048 : 32768), at = round % 4 == 2 ? size - 8 - near : near;
        uint64_t old, new = next_random(&seed) >> next_random(&seed) % 64;
        struct trace traces[THREADS];
        REQUIRE(pread(file, &old, 8, at) == 8 && pwrite(file, &new, 1 + round % 8, at) > 0);
        opened += trace_threads("damaged", traces) == OUTWARDS_OK;
        REQUIRE(pwrite(file, &old, 8, at) == 8);
    }
    CHECK(opened > 1000);
}

static void no_core(void)
{
    struct trace traces[THREADS];
    CHECK_EQ(trace_threads("absent", traces), OUTWARDS_ERROR_FILE_MISSING);
    CHECK_EQ(trace_threads("/proc/self/exe", traces), OUTWARDS_ERROR_NOT_CORE);
    CHECK_EQ(trace_threads(".", traces), OUTWARDS_ERROR_FILE_UNREADABLE);
    CHECK_EQ(trace_threads(NULL, traces), OUTWARDS_ERROR_ARGUMENT);
    off_t size;
    REQUIRE(pwrite(copy_core(&size), "\x77\x77", 2, 18) == 2);
    CHECK_EQ(trace_threads("damaged", traces), OUTWARDS_ERROR_ARCH);
}

MAIN(CASE(cut), CASE(overwritten), CASE(no_core))
