/* unw_resume gives a frame back the floating-point registers that its callees saved. */
#include "../libunwind/walk.h"

static volatile double opaque = 1;

static NOINLINE void resume_at(const char *function)
{
    CURSOR_HERE;
    for (char name[64] = ""; strcmp(name, function);) {
        CHECK_EQ(unw_step(&cursor), 1);
        unw_get_proc_name(&cursor, name, sizeof name, NULL);
    }
    CHECK_EQ(unw_resume(&cursor), 1);
}

static void resume_directly(void)
{
    resume_at("keeps_values");
}

static void handler(UNUSED int number)
{
    resume_at("keeps_values");
}

static void resume_from_a_handler(void)
{
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
}

static NOINLINE void overwrites_values(void (*leave)(void))
{
    double a = opaque * 10, b = opaque * 20, c = opaque * 30;
    leave();
    opaque = a * opaque + b * opaque + c * opaque;
}

static NOINLINE void keeps_values(void (*leave)(void))
{
    double a = opaque + 1, b = opaque + 2, c = opaque + 3;
    overwrites_values(leave);
    CHECK(a == 2 && b == 3 && c == 4 && opaque == 1);
}

static void both_ways(void)
{
    keeps_values(resume_directly);
    keeps_values(resume_from_a_handler);
}

MAIN(CASE(both_ways))
