/* Programs that the manual makes promises to. */
#include "../report/modes.h"

#include <outwards.h>
#include <sys/wait.h>

/* As crash handlers do that run a debugger, or write a dump from a copy of the process. */
static void fork_helpers(int number UNUSED)
{
    for (int count = 0; count < 2; count++) {
        pid_t child = fork();
        if (child == 0)
            (count ? exit : _exit)(0);
        waitpid(child, NULL, 0);
    }
    _exit(42);
}

static void forks_in_its_handler(void)
{
    signal(SIGSEGV, fork_helpers);
    REQUIRE(outwards_report_on_signal(SIGSEGV) == OUTWARDS_OK);
    printf("%d\n", getpid());
    fflush(stdout);
    fault();
}

static void asks_for_reports(void)
{
    REQUIRE(outwards_report_on_signal(SIGSEGV) == OUTWARDS_OK);
    fault();
}

MODES(CASE(forks_in_its_handler), CASE(asks_for_reports), CASE(fault))
