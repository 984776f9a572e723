/* unw_resume gives a frame back the floating-point and vector registers that its callees saved. */
#include "../libunwind/walk.h"

static volatile double opaque = 1;
typedef int vector_type __attribute__((vector_size(16)));
static volatile vector_type lanes = { 1, 2, 3, 4 };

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
    vector_type v = lanes * 10;
    leave();
    lanes = v;
    opaque = a * opaque + b * opaque + c * opaque;
}

static NOINLINE void keeps_values(void (*leave)(void))
{
    double a = opaque + 1, b = opaque + 2, c = opaque + 3;
    vector_type v = lanes + 1;
    overwrites_values(leave);
    CHECK(v[0] == 2 && v[3] == 5 && lanes[0] == 1);
    CHECK(a == 2 && b == 3 && c == 4 && opaque == 1);
}

static void both_ways(void)
{
    keeps_values(resume_directly);
    keeps_values(resume_from_a_handler);
}

MAIN(CASE(both_ways))
