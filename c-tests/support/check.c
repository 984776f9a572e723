/* Checks, and the cases that count them. */
#include "support.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* Shared with the parent, which reads it when the case has ended. */
static volatile bool *made_a_check;

void say(const char *format, ...)
{
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line - 1, format, arguments);
    va_end(arguments);
    strcat(line, "\n");
    if (write(STDERR_FILENO, line, strlen(line)) < 0)
        _exit(2);
}

void check_at(const char *file, int line, const char *text, bool held)
{
    if (made_a_check)
        *made_a_check = true;
    if (!held) {
        say("%s:%d: check failed: %s", file, line, text);
        _exit(1);
    }
}

void check_eq_at(const char *file, int line, const char *text, int64_t actual, int64_t expected)
{
    if (actual != expected)
        say("got %" PRId64 " (%#" PRIx64 "), expected %" PRId64 " (%#" PRIx64 ")", actual,
            (uint64_t)actual, expected, (uint64_t)expected);
    check_at(file, line, text, actual == expected);
}

void check_str_at(const char *file, int line, const char *text, const char *actual,
                  const char *expected)
{
    bool same = actual && strcmp(actual, expected) == 0;
    if (!same)
        say("got \"%s\", expected \"%s\"", actual ? actual : "(null)", expected);
    check_at(file, line, text, same);
}

void require_at(const char *file, int line, const char *text, bool held)
{
    if (!held) {
        say("%s:%d: set-up failed: %s (errno %d)", file, line, text, errno);
        _exit(2);
    }
}

static bool child_succeeds(pid_t child)
{
    int status;
    REQUIRE(child > 0);
    while (waitpid(child, &status, 0) != child)
        REQUIRE(errno == EINTR);
    if (WIFSIGNALED(status))
        say("killed by signal %d", WTERMSIG(status));
    return status == 0;
}

void check_child(pid_t child)
{
    CHECK(child_succeeds(child));
}

bool is_excluded(const char *name)
{
    char word[128];
    const char *excluded = getenv("OUTWARDS_TEST_EXCLUDED_CASES");
    snprintf(word, sizeof word, " %s ", name);
    if (!excluded || !strstr(excluded, word))
        return false;
    say("not run: %s", name);
    return true;
}

static bool passes(const struct test_case *test)
{
    if (is_excluded(test->name))
        return true;
    say("case %s", test->name);
    *made_a_check = false;
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        call_beneath_chain(test->run);
        exit(0);
    }
    bool passed = child_succeeds(child);
    if (passed && !*made_a_check) {
        say("the case made no check");
        passed = false;
    }
    if (!passed)
        say("FAILED %s", test->name);
    return passed;
}

int run_cases(int argc, char **argv, const struct test_case *cases, size_t count)
{
    made_a_check = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(made_a_check != MAP_FAILED);
    int ran = 0, failed = 0;
    for (size_t i = 0; i < count; i++) {
        bool wanted = argc == 1;
        for (int j = 1; j < argc; j++)
            wanted |= strcmp(argv[j], cases[i].name) == 0;
        ran += wanted;
        failed += wanted && !passes(&cases[i]);
    }
    if (ran < argc - 1) {
        say("no such case");
        return 2;
    }
    return failed != 0;
}
