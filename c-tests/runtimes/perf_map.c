/* perf maps, in this process and in spaces that are told of one. */
#include "map_writer.h"
#include "system_calls.h"

#include <errno.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

static uint64_t code;

static __attribute__((constructor)) void map(void)
{
    code = map_code(1 << 20);
}

static void lines_as_runtimes_write_them(void)
{
    append("%" PRIx64 " 10 JS:*area /srv/my app/a.js:1:13\n", code);
    append("0x%016" PRIx64 " 0x0000000000000010 int Work.sum(int, long)\n\n", code + 0x10);
    append("%016" PRIX64 "\t1A  void [App] Program::Main()[QuickJitted]\r\n", code + 0x20);
    publish(code + 0x40, 0x10, "_ZN5shape4areaEPKcd");
    publish(code + 0x40, 0, "empty");
    CHECK_NAME(NULL, code + 0xf, "JS:*area /srv/my app/a.js:1:13");
    CHECK_NAME(NULL, code + 0x10, "int Work.sum(int, long)");
    CHECK_NAME(NULL, code + 0x39, "void [App] Program::Main()[QuickJitted]");
    CHECK_NAME(NULL, code + 0x3a, "(none)");
    CHECK_PTR(locate(NULL, code + 0x3a).problem, NULL);
    outwards_location at = locate_frame(NULL, (outwards_frame){ code + 0x50, 0 }, 0);
    CHECK_STR(at.function, "shape::area(char const*, double)");
    CHECK_STR(at.symbol, "_ZN5shape4areaEPKcd");
    CHECK_EQ(at.start, code + 0x40);
    CHECK(!at.module && !at.problem && !at.inlined);
}

static void a_module_keeps_its_names(void)
{
    uint64_t own = (uintptr_t)CODE_OF(a_module_keeps_its_names);
    publish(own, 16, "intruder");
    publish(code, 16, "generated");
    CHECK_NAME(NULL, code, "generated");
    CHECK(strcmp(or_none(locate(NULL, own).function), "intruder") != 0);
}

static void grows_while_it_is_read(void)
{
    CHECK_NAME(NULL, code, "(none)");
    append("%" PRIx64 " 100 fir", code);
    CHECK_NAME(NULL, code, "(none)");
    CHECK_PTR(locate(NULL, code).problem, NULL);
    append("st\n");
    const char *first = locate(NULL, code + 0x80).function;
    publish(code + 0x40, 0x80, "second");
    CHECK_NAME(NULL, code + 0x80, "second");
    CHECK_STR(first, "first");
    for (int i = 0; i < 500; i++) {
        char name[16];
        snprintf(name, sizeof name, "f%d", i);
        publish(code + 0x1000 + 16 * (i % 300), 16, name);
        CHECK_NAME(NULL, code + 0x1000 + 16 * (i % 300), name);
    }
    remove_map();
    CHECK_NAME(NULL, code + 0x80, "second");
}

/* As the JVM does, each time that it is asked for its map. */
static void is_written_anew(void)
{
    publish(code, 16, "old");
    publish(code + 16, 16, "gone");
    CHECK_NAME(NULL, code + 16, "gone");
    REQUIRE(truncate(map_of(getpid()), 0) == 0);
    publish(code, 16, "new, and so long that the file has only grown since");
    CHECK_NAME(NULL, code, "new, and so long that the file has only grown since");
    CHECK_NAME(NULL, code + 16, "(none)");
    REQUIRE(truncate(map_of(getpid()), 0) == 0);
    CHECK_NAME(NULL, code, "(none)");
}

static void damage_costs_only_its_own_lines(void)
{
    publish(code, 16, "before");
    append("rubbish\n%" PRIx64 "\n%" PRIx64 " 10\n", code + 16, code + 16);
    append("%" PRIx64 " 10 a%cb\nffffffffffffffff 10 wraps\n", code + 16, 0);
    append("%" PRIx64 " 10 %03000000d\n", code + 16, 0);
    publish(code + 32, 16, "after");
    CHECK_NAME(NULL, code, "before");
    CHECK_NAME(NULL, code + 32, "after");
    CHECK_PTR(locate(NULL, code + 32).problem, NULL);
    CHECK_NAME(NULL, code + 16, "(none)");
    CHECK_PROBLEM(NULL, code + 16, ".map is partly corrupt");

    REQUIRE(truncate(map_of(getpid()), (1 << 30) + 1) == 0);
    CHECK_PROBLEM(NULL, code, "is past the limit");
}

static void an_earlier_process_has_no_say(void)
{
    publish(code, 16, "stale");
    struct timeval long_ago[2] = { { .tv_sec = 1000000 }, { .tv_sec = 1000000 } };
    REQUIRE(utimes(map_of(getpid()), long_ago) == 0);
    CHECK_NAME(NULL, code, "(none)");
    CHECK_PROBLEM(NULL, code, "is left over from an earlier process");
    publish(code + 16, 16, "fresh");
    CHECK_NAME(NULL, code + 16, "fresh");
    CHECK_NAME(NULL, code, "(none)");
}

static void another_user_has_no_say(void)
{
    char moved[80];
    snprintf(moved, sizeof moved, "%s.moved", map_of(getpid()));
    publish(code, 16, "planted");
    REQUIRE(rename(map_of(getpid()), moved) == 0 && symlink(moved, map_of(getpid())) == 0);
    CHECK_PROBLEM(NULL, code, "is a symbolic link");
    remove_map();
    REQUIRE(mkfifo(map_of(getpid()), 0600) == 0);
    CHECK_NAME(NULL, code, "(none)");

    int refusal = chown(moved, geteuid() + 1, -1);
    REQUIRE(rename(moved, map_of(getpid())) == 0);
    if (refusal) {
        say("only root can give a file to another user");
        return;
    }
    CHECK_NAME(NULL, code, "(none)");
    CHECK_PROBLEM(NULL, code, "belongs to another user");
}

static uint64_t milliseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000ULL + time.tv_nsec / 1000000;
}

/* Once the first checks are spent, they take a few calls in every ten milliseconds. */
static void check_few_system_calls(uint64_t start)
{
    for (int i = 0; i < 1000; i++)
        locate(NULL, start + i);
    uint64_t began = milliseconds();
    long before = system_calls;
    for (int i = 0; i < 50000; i++)
        locate(NULL, start + i);
    CHECK(system_calls - before <= 100 + 5 * (long)(milliseconds() - began));
}

static void a_profile_makes_few_system_calls(void)
{
    uint64_t own = (uintptr_t)CODE_OF(a_profile_makes_few_system_calls);
    locate(NULL, own);
    long before = system_calls;
    locate(NULL, own);
    CHECK_EQ(system_calls, before);

    check_few_system_calls(code);
    publish(code, 1 << 16, "late");
    outwards_refresh_code(NULL);
    CHECK_NAME(NULL, code, "late");
    check_few_system_calls(code);
    check_few_system_calls(code + (1 << 16));
    publish(code + (1 << 16), 16, "later");
    usleep(50000);
    CHECK_NAME(NULL, code + (1 << 16), "later");
}

static void a_child_keeps_its_parents_names(void)
{
    publish(code, 32, "inherited");
    CHECK_NAME(NULL, code, "inherited");
    pid_t child = fork();
    if (child == 0) {
        publish(code + 16, 16, "its own");
        CHECK_NAME(NULL, code + 16, "its own");
        CHECK_NAME(NULL, code, "inherited");
        exit(0);
    }
    check_child(child);
    CHECK_NAME(NULL, code + 16, "inherited");
}

static _Atomic int published;
static _Atomic bool is_done;

static void check_published(UNUSED void *context)
{
    static _Atomic unsigned turn;
    int count = published, number = turn++ % count, saved = errno;
    errno = EDOM;
    const char *name = locate(NULL, code + 16 * number).function;
    CHECK_EQ(errno, EDOM);
    CHECK(name ? atoi(name) == number : number > 0);
    errno = saved;
}

static void look_up_until_done(void)
{
    while (!is_done)
        check_published(NULL);
}

static void threads_and_handlers_read_at_once(void)
{
    publish(code, 16, "0");
    published = 1;
    CHECK_NAME(NULL, code, "0");
    pthread_t threads[] = { start_thread(look_up_until_done), start_thread(look_up_until_done) };
    start_sampling(check_published);
    for (int last = rounds(1000); published < last; published++) {
        append("%" PRIx64 " 10 %d\n", code + 16 * published, published);
        check_published(NULL);
    }
    stop_sampling();
    is_done = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        join_thread(threads[i]);
    outwards_refresh_code(NULL);
    CHECK_EQ(atoi(or_none(locate(NULL, code + 16 * (published - 1)).function)), published - 1);
}

static void publish_in_child(void)
{
    publish(code + 16, 16, "the child's");
}

static void a_space_follows_its_process(void)
{
    outwards_space *space = new_space(outwards_space_arch(NULL)), *copy;
    publish(code, 32, "the parent's");
    CHECK_NAME(space, code, "(none)");
    CHECK_EQ(outwards_space_set_process(space, getpid(), 0), OUTWARDS_OK);

    uint64_t started = (time(NULL) - 1) * 1000000000ULL;
    pid_t child = start_child(publish_in_child);
    REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    REQUIRE(outwards_space_copy(space, &copy) == OUTWARDS_OK);
    CHECK_EQ(outwards_space_set_process(copy, child, 0), OUTWARDS_ERROR_NO_PROCESS);
    CHECK_EQ(outwards_space_set_process(copy, child, started), OUTWARDS_OK);
    CHECK_NAME(copy, code + 16, "the child's");
    CHECK_NAME(copy, code, "the parent's");
    const char *name = locate(space, code + 16).function;
    outwards_space_destroy(space);
    CHECK_STR(name, "the parent's");

    space = new_space(outwards_space_arch(NULL));
    CHECK_EQ(outwards_space_set_process(space, child, started + 3600000000000), OUTWARDS_OK);
    CHECK_PROBLEM(space, code + 16, "is left over");
    CHECK_EQ(outwards_space_set_perf_map(space, "missing.map"), OUTWARDS_ERROR_FILE_MISSING);
    CHECK_EQ(outwards_space_set_perf_map(space, map_of(child)), OUTWARDS_OK);
    CHECK_NAME(space, code + 16, "the child's");
    unlink(map_of(child));
    outwards_space_destroy(space);
    outwards_space_destroy(copy);
}

static void samples_cross_pythons_trampolines(void)
{
    outwards_space *space = new_space(OUTWARDS_ARCH_X86_64);
    outwards_frame frames[2];
    publish(0x10000, 11, "py::f:a.py");
    add_mapping(space, 0x10000, 0x1000, "//anon");
    CHECK_EQ(outwards_space_set_process(space, getpid(), 0), OUTWARDS_OK);
    /* sub, call, add, ret */
    static const struct { int offset, words; } steps[] = { { 0, 0 }, { 4, 1 }, { 6, 1 }, { 10, 0 } };
    for (size_t i = 0; i < COUNT(steps); i++) {
        walk_sample(space, 0x10000 + steps[i].offset, 0x10800, 0, frames);
        CHECK_EQ(frames[1].address, 0x10800 + steps[i].words);
    }
    outwards_space_destroy(space);
}

MAIN(CASE(lines_as_runtimes_write_them), CASE(a_module_keeps_its_names), CASE(grows_while_it_is_read),
     CASE(is_written_anew), CASE(damage_costs_only_its_own_lines), CASE(an_earlier_process_has_no_say),
     CASE(another_user_has_no_say), CASE(a_profile_makes_few_system_calls),
     CASE(a_child_keeps_its_parents_names), CASE(threads_and_handlers_read_at_once),
     CASE(a_space_follows_its_process), CASE(samples_cross_pythons_trampolines))
