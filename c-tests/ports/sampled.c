/* Traces from wherever a timer interrupts the ladder. None may be wrong, and LEAST_WHOLE in a
 * hundred must reach the chain. */
#include <outwards.h>

#include "ladder.h"
#include "tracer.h"

#define SAMPLES rounds(3000)
static volatile int samples, whole;

static void check_sample(void *context)
{
    outwards_frame interrupted = { (uintptr_t)context_ip(context), OUTWARDS_FRAME_EXACT };
    outwards_location place = { .size = sizeof place };
    CHECK_EQ(outwards_lookup(NULL, &interrupted, 0, &place), OUTWARDS_OK);
    if (!place.function || strncmp(place.function, "rung", 4) != 0)
        return;

    struct trace trace;
    TAKE_TRACE(&trace);
    int at = frame_in(&trace, context_ip(context));
    CHECK_TRACE(&trace, at > 0);
    for (int rung = place.function[4] - '0'; rung >= 0 && ++at < trace.count; rung--)
        CHECK_TRACE(&trace, trace.frames[at] == rung_returns[rung]);
    whole += chain_in(&trace) > 0 || show_trace(&trace);
    samples++;
}

static void every_sample_is_true(void)
{
    while (!rung_returns[RUNGS - 1])
        descend_ladder();
    start_sampling(check_sample);
    while (samples < SAMPLES)
        descend_ladder();
    stop_sampling();
    say("%d of %d are whole", whole, samples);
    CHECK(whole * 100 >= samples * (LEAST_WHOLE - missed_percent()));
}

MAIN(CASE(every_sample_is_true))
