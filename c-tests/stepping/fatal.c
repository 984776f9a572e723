/* Functions that never return, to be built without tables. Each records its return address. */
#include "support.h"

#include <assert.h>

void *recorded;
static volatile int yes = 1;
static volatile long sink;

static NOINLINE long work(long a)
{
    return sink += a;
}

NOINLINE long aborts(void)
{
    recorded = RETURN_ADDRESS();
    long kept = work(1);
    if (yes)
        abort();
    return work(kept) + kept;
}

/* Its cold part lies next to that of aborts(), and leads back to a frame of another size. */
NOINLINE long aborts_in_large_frame(void)
{
    volatile long numbers[40];
    recorded = RETURN_ADDRESS();
    numbers[yes] = work(2);
    if (yes)
        abort();
    return work(numbers[yes]) + numbers[yes];
}

NOINLINE long fails_assertion(void)
{
    recorded = RETURN_ADDRESS();
    long kept = work(3);
    assert(!yes);
    return work(kept) + kept;
}

NOINLINE long only_aborts(void)
{
    recorded = RETURN_ADDRESS();
    work(work(4));
    abort();
}

NOINLINE long loops_for_ever(void)
{
    recorded = RETURN_ADDRESS();
    for (long count = 0;; count++)
        raise(work(count) > 0 ? SIGABRT : SIGCONT);
}

NOINLINE long traps(void)
{
    recorded = RETURN_ADDRESS();
    long kept = work(5);
    if (yes)
        __builtin_trap();
    return work(kept) + kept;
}

long (*volatile wild)(void);

NOINLINE long jumps_wildly(void)
{
    recorded = RETURN_ADDRESS();
    return wild();
}
