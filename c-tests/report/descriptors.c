/* Children that do something to descriptor 2 and then crash, and what becomes of their reports. */
#include "modes.h"

#include <fcntl.h>
#include <outwards.h>
#include <sys/socket.h>
#include <sys/wait.h>

static char text[1 << 16];

static bool is_child(void)
{
    int status;
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child) {
        REQUIRE(waitpid(child, &status, 0) == child);
        CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    } else {
        REQUIRE(outwards_report_on_signal(SIGSEGV) == 0);
    }
    return !child;
}

/* Whether a report follows the bytes, which must be as they were. */
static bool has_report(int descriptor, const char *before, size_t size)
{
    size_t total = 0;
    for (ssize_t count; (count = read(descriptor, text + total, sizeof text - 1 - total)) > 0;)
        total += count;
    text[total] = 0;
    close(descriptor);
    CHECK(total >= size && !memcmp(text, before, size));
    return strstr(text + size, "(SIGSEGV)");
}

enum way { TAKES_THE_NUMBER, BY_DUP2, WITH_OUTPUT };
enum place { AT_START, AT_END };

static bool reaches(const char *content, size_t size, int flags, enum way way, enum place place)
{
    int file = open("file", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    REQUIRE(write(file, content, size) == (ssize_t)size && close(file) == 0);
    if (is_child()) {
        if (way == TAKES_THE_NUMBER)
            close(2);
        file = open("file", flags);
        lseek(file, 0, place == AT_END ? SEEK_END : SEEK_SET);
        if (way == WITH_OUTPUT)
            dup2(file, 1);
        if (way != TAKES_THE_NUMBER)
            dup2(file, 2), close(file);
        fault();
    }
    return has_report(open("file", O_RDONLY), content, size);
}
#define REACHES(content, ...) reaches(content, sizeof content - 1, __VA_ARGS__)

static void logs_get_the_report(void)
{
    for (enum way way = TAKES_THE_NUMBER; way <= WITH_OUTPUT; way++) {
        CHECK(REACHES("", O_WRONLY, way, AT_START));
        CHECK(REACHES("", O_RDWR, way, AT_START));
        CHECK(REACHES("started\n", O_WRONLY | O_APPEND | O_CLOEXEC, way, AT_START));
        CHECK(REACHES("\033[1mstarted\033[0m\n", O_RDWR, way, AT_END));
        CHECK(REACHES("working...", O_WRONLY, way, AT_END));
        CHECK(REACHES("an earlier run\n", O_WRONLY, way, AT_START));
    }
    CHECK(REACHES("an earlier run\n", O_RDWR, WITH_OUTPUT, AT_START));
    if (is_child()) {
        REQUIRE(freopen("file", "w", stderr));
        fault();
    }
    CHECK(has_report(open("file", O_RDONLY), "", 0));
}

static void data_is_left_alone(void)
{
    CHECK(!REACHES("HEADER", O_RDWR, TAKES_THE_NUMBER, AT_START));
    CHECK(!REACHES("HEADER", O_RDWR, TAKES_THE_NUMBER, AT_END));
    CHECK(!REACHES("HEADER", O_WRONLY, TAKES_THE_NUMBER, AT_START));
    CHECK(!REACHES("key=value\n", O_RDWR, TAKES_THE_NUMBER, AT_START));
    CHECK(!REACHES("a,b\n", O_WRONLY | O_CLOEXEC, TAKES_THE_NUMBER, AT_END));
    CHECK(!REACHES("\1\0\0\0record\n", O_WRONLY | O_APPEND, TAKES_THE_NUMBER, AT_END));
    if (is_child()) {
        close(2);
        REQUIRE(open("file", O_WRONLY | O_TRUNC) == 2 && lockf(2, F_LOCK, 0) == 0);
        REQUIRE(write(2, "1234\n", 5) == 5);
        fault();
    }
    CHECK(!has_report(open("file", O_RDONLY), "1234\n", 5));
}

static void only_a_loggers_stream_gets_the_report(void)
{
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    if (is_child())
        dup2(ends[1], 2), close(ends[1]), fault();
    close(ends[1]);
    CHECK(has_report(ends[0], "", 0));

    /* As `pipe` leaves them after descriptors 1 and 2 were closed. */
    REQUIRE(pipe(ends) == 0);
    if (is_child())
        dup2(ends[0], 1), dup2(ends[1], 2), close(ends[1]), fault();
    close(ends[1]);
    CHECK(!has_report(ends[0], "", 0));

    /* Without a copy, it is as `accept` leaves it. */
    for (int is_copied = 0; is_copied < 2; is_copied++) {
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
        if (is_child())
            dup2(ends[1], 2), dup2(ends[1], 2 - is_copied), close(ends[1]), fault();
        close(ends[1]);
        CHECK_EQ(has_report(ends[0], "", 0), is_copied);
    }
}

static void a_chosen_descriptor_can_be_taken_too(void)
{
    for (int is_taken = 0; is_taken < 2; is_taken++) {
        if (is_child()) {
            int file = open(is_taken ? "log" : "file", O_RDWR | O_CREAT | O_TRUNC, 0600);
            outwards_report_options options = { .size = sizeof options, .descriptor = file };
            REQUIRE(outwards_set_report_options(&options) == 0);
            if (is_taken)
                REQUIRE(close(file) == 0 && open("file", O_RDWR | O_TRUNC) == file);
            REQUIRE(pwrite(file, "HEADER", 6, 0) == 6);
            fault();
        }
        CHECK_EQ(has_report(open("file", O_RDONLY), "HEADER", 6), !is_taken);
    }
}

/* The harness gives a file that is open for reading too. */
static void what_was_inherited_may_hold_anything(void)
{
    off_t start = lseek(2, 0, SEEK_CUR);
    REQUIRE(start >= 0 && write(2, "\0\1", 2) == 2);
    if (is_child())
        fault();
    REQUIRE(lseek(2, start, SEEK_SET) == start);
    CHECK(has_report(dup(2), "\0\1", 2));
}

MAIN(CASE(logs_get_the_report), CASE(data_is_left_alone), CASE(only_a_loggers_stream_gets_the_report),
     CASE(a_chosen_descriptor_can_be_taken_too), CASE(what_was_inherited_may_hold_anything))
