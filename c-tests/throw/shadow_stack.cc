// A landing pad must find the shadow stack as its own function left it.
#include "../libunwind/shadow_tracer.h"
#include "support.h"

static volatile int destroyed;

struct Guard {
    ~Guard() { destroyed = destroyed + 1; }
};

static NOINLINE void descend(int levels, void (*function)())
{
    if (levels % 3 == 1) {
        Guard guard;
        descend(levels - 1, function);
    } else {
        levels ? descend(levels - 1, function) : function();
    }
}

static NOINLINE void catches(void (*function)())
{
    try {
        descend(5, function);
        CHECK(false);
    } catch (int) {
    }
}

static int *volatile nowhere;

static void pops_abandoned_calls()
{
    with_shadow_stack([] { catches([] { throw 1; }); });
}

static void pops_a_signals_token()
{
    struct sigaction action = {};
    action.sa_handler = [](int) { throw 1; };
    action.sa_flags = SA_NODEFER;
    REQUIRE(sigaction(SIGSEGV, &action, nullptr) == 0);
    with_shadow_stack([] { catches([] { destroyed = *nowhere; }); });
}

MAIN(CASE(pops_abandoned_calls), CASE(pops_a_signals_token))
