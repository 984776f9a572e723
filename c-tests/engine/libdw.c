/* GHC's interface. */
#include "support.h"

#include <dlfcn.h>
#include <outwards/libdw.h>
#include <stdio.h>

enum { CHUNK = 256, LIMIT = 5000, WORD = sizeof(void *) };

/* Haskell code reads these structs by offset. */
static void layouts(void)
{
    CHECK_EQ(offsetof(Backtrace, n_frames), 0);
    CHECK_EQ(offsetof(Backtrace, last), WORD);
    CHECK_EQ(sizeof(Backtrace), 2 * WORD);
    CHECK_EQ(offsetof(BacktraceChunk, n_frames), 0);
    CHECK_EQ(offsetof(BacktraceChunk, next), WORD);
    CHECK_EQ(offsetof(BacktraceChunk, frames), 2 * WORD);
    CHECK_EQ(sizeof(BacktraceChunk), (2 + CHUNK) * WORD);
    CHECK_EQ(offsetof(Location, object_file), 0);
    CHECK_EQ(offsetof(Location, function), WORD);
    CHECK_EQ(offsetof(Location, source_file), 2 * WORD);
    CHECK_EQ(offsetof(Location, lineno), 3 * WORD);
    CHECK_EQ(offsetof(Location, colno), 3 * WORD + 4);
    CHECK_EQ(sizeof(Location), 3 * WORD + 8);
}

static struct list {
    int count, stop_at;
    void *frames[LIMIT];
} list;

static int append(void *address, void *data)
{
    CHECK_PTR(data, &list);
    list.frames[list.count++] = address;
    return list.count == list.stop_at ? -7 : 0;
}

static int flatten(Backtrace *trace, int stop_at)
{
    list.count = 0;
    list.stop_at = stop_at;
    return libdwForEachFrameOutwards(trace, append, &list);
}

static void check_chunks(Backtrace *trace, size_t frames)
{
    CHECK_EQ(trace->n_frames, frames);
    CHECK_EQ(trace->last->n_frames, frames ? (frames - 1) % CHUNK + 1 : 0);
    CHECK_EQ(flatten(trace, 0), 0);
    CHECK_EQ(list.count, frames);
    for (BacktraceChunk *chunk = trace->last; chunk; chunk = chunk->next) {
        CHECK(chunk == trace->last || chunk->n_frames == CHUNK);
        frames -= chunk->n_frames;
        CHECK(memcmp(chunk->frames, list.frames + frames, chunk->n_frames * WORD) == 0);
    }
    CHECK_EQ(frames, 0);
}

static void pushed_frames(void)
{
    Backtrace *trace = backtraceAlloc();
    for (uintptr_t count = 0; count <= 3 * CHUNK + 1; count++) {
        check_chunks(trace, count);
        for (uintptr_t i = 0; i < count; i++)
            CHECK_PTR(list.frames[i], i);
        backtracePush(trace, (void *)count);
    }
    CHECK_EQ(flatten(trace, CHUNK + 3), -7);
    CHECK_EQ(list.count, CHUNK + 3);
    backtraceFree(trace);
}

static void *recursive_return;

static NOINLINE Backtrace *trace_at_depth(LibdwSession *session, int depth)
{
    recursive_return = RETURN_ADDRESS();
    Backtrace *trace = depth ? trace_at_depth(session, depth - 1) : libdwGetBacktrace(session);
    __asm__ volatile("" ::: "memory");
    return trace;
}

static void traces_of_every_length(void)
{
    LibdwSession *session = libdwInit();
    int base = trace_at_depth(session, 0)->n_frames;
    for (int depth = 1; depth < LIMIT + 1000; depth += depth < 2 * CHUNK ? 1 : 499) {
        Backtrace *trace = trace_at_depth(session, depth);
        check_chunks(trace, base + depth < LIMIT ? base + depth : LIMIT);
        for (int i = 1; i <= depth && i < LIMIT; i++)
            CHECK_PTR(list.frames[i], (char *)recursive_return - 1);
        if (depth + 3 < LIMIT)
            CHECK_PTR(list.frames[depth + 3], (char *)chain_address(0) - 1);
        backtraceFree(trace);
    }
    libdwFree(session);
}

static bool ends_with(const char *text, const char *end)
{
    return text && strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

static void first_frame_is_the_call(void)
{
    Location at;
    LibdwSession *session = libdwInit();
    unsigned line = __LINE__ + 1;
    Backtrace *trace = libdwGetBacktrace(session);
    CHECK_EQ(libdwLookupLocation(session, &at, trace->last->frames[0]), 0);
    CHECK_STR(at.function, __func__);
    CHECK(ends_with(at.object_file, "/libdw"));
    CHECK_STR(at.source_file, __FILE__);
    CHECK_EQ(at.lineno, line);
    CHECK_EQ(at.colno, strlen("    Backtrace *trace = ") + 1);
}

static void trace_in_handler(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
    LibdwSession *session = libdwPoolTake();
    flatten(libdwGetBacktrace(session), 0);
    int at = find_frame(list.frames, list.count, context_ip(context));
    CHECK(at > 0);
    CHECK(find_frame(list.frames, list.count, (char *)chain_address(0) - 1) > at);
    libdwPoolRelease(session);
}

static void interrupted_address_is_exact(void)
{
    on_signal(SIGUSR1, trace_in_handler);
    raise(SIGUSR1);
}

static void session_sees_later_libraries(void)
{
    Location at, elsewhere;
    void *handle;
    LibdwSession *session = libdwInit();
    void *relay = CODE_OF(load_symbol("./bare.so", "relay", &handle));
    CHECK_EQ(libdwLookupLocation(session, &at, relay), 0);

    /* Strings live as long as the session, whatever becomes of their library. */
    dlclose(handle);
#ifdef __GLIBC__ /* musl never unloads. */
    CHECK_EQ(libdwLookupLocation(session, &elsewhere, relay), 1);
#endif
    libdwFree(libdwInit());
    libdwPoolClear();
    CHECK_EQ(libdwLookupLocation(session, &elsewhere, CODE_OF(layouts)), 0);
    CHECK_STR(at.function, "relay");
    CHECK(ends_with(at.object_file, "/bare.so") && ends_with(at.source_file, "/relay.c"));
}

static char *printed(LibdwSession *session, Backtrace *trace)
{
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    libdwPrintBacktrace(session, file, trace);
    fclose(file);
    return text;
}

static void printing(void)
{
    Location with_line, without;
    LibdwSession *session = libdwInit();
    Backtrace *trace = backtraceAlloc();
    CHECK_STR(printed(session, trace), "");

    void *stripped = CODE_OF(load_symbol("./stripped.so", "relay", NULL));
    libdwLookupLocation(session, &with_line, CODE_OF(layouts));
    libdwLookupLocation(session, &without, stripped);
    backtracePush(trace, CODE_OF(layouts));
    backtracePush(trace, stripped);
    char expected[9000];
    snprintf(expected, sizeof expected, "  %24p    layouts (%s:%u.%u)\n  %24p    relay (%s)\n",
             CODE_OF(layouts), __FILE__, with_line.lineno, with_line.colno, stripped,
             without.object_file);
    CHECK_STR(printed(session, trace), expected);

    backtracePush(trace, (void *)0x123);
    const char *unknown = printed(session, trace) + strlen(expected);
    CHECK(strstr(unknown, "0x123") && strchr(unknown, '\n') == unknown + strlen(unknown) - 1);

    const char *warning = printed(session, NULL);
    CHECK(strlen(warning) > 1 && strchr(warning, '\n') == warning + strlen(warning) - 1);
}

static LibdwSession *sessions[500];
static Backtrace *traces[COUNT(sessions)];

static void finalize(void)
{
    for (size_t i = 0; i < COUNT(sessions); i++) {
        Location at;
        CHECK_EQ(libdwLookupLocation(sessions[i], &at, traces[i]->last->frames[0]), 0);
        CHECK_STR(at.function, "pool");
        backtraceFree(traces[i]);
        libdwPoolRelease(sessions[i]);
    }
}

/* Sessions come back only when the collector runs, on any thread, perhaps after a clear. */
static void pool(void)
{
    libdwPoolInit();
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < COUNT(sessions); i++) {
            CHECK(sessions[i] = libdwPoolTake());
            CHECK(traces[COUNT(sessions) - 1 - i] = libdwGetBacktrace(sessions[i]));
        }
        if (round == 1)
            libdwPoolClear();
        join_thread(start_thread(finalize));
    }
}

static void bad_input(void)
{
    Location at;
    LibdwSession *session = libdwInit();
    Backtrace *trace = libdwGetBacktrace(session);
    void *nowhere[] = { NULL, (void *)1, (void *)-1, &at, map_guarded(1 << 16) };
    for (size_t i = 0; i < COUNT(nowhere); i++)
        CHECK_EQ(libdwLookupLocation(session, &at, nowhere[i]), 1);
    CHECK(libdwLookupLocation(session, NULL, CODE_OF(layouts)) != 0);
    libdwLookupLocation(NULL, &at, CODE_OF(layouts));
    backtraceFree(libdwGetBacktrace(NULL));
    CHECK_EQ(flatten(NULL, 0), 0);
    CHECK_EQ(list.count, 0);
    libdwForEachFrameOutwards(trace, NULL, NULL);
    libdwPrintBacktrace(session, NULL, trace);
    printed(NULL, trace);
    backtracePush(NULL, trace);
    backtraceFree(NULL);
    libdwFree(NULL);
    libdwPoolRelease(NULL);
}

MAIN(CASE(layouts), CASE(pushed_frames), CASE(traces_of_every_length),
     CASE(first_frame_is_the_call), CASE(interrupted_address_is_exact),
     CASE(session_sees_later_libraries), CASE(printing), CASE(pool), CASE(bad_input))
