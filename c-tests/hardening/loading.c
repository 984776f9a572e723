/* The library's constructor, while its calls fail. LIBRARY is its path. */
#include "failing.h"

static void load_and_trace(void)
{
    int (*trace)(void **, int) = load_symbol(getenv("LIBRARY"), "unw_backtrace", NULL);
    void *frames[32];
    int count = trace(frames, COUNT(frames));
    check_answer("trace", 0, frames, count * sizeof *frames);
    CHECK(find_chain(frames, count) > 0 || !must_succeed());
}

static void loading(void)
{
    fail_each(load_and_trace);
}

MAIN(CASE(loading))
