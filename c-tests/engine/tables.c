/* usage: SOURCE=NAME [LIBRARY=PATH] tables
 *
 * Crosses a relay, in the library or else in this program, and checks which kind of table did it. */
#include "tracer.h"

#include <outwards.h>

relay_function relay;

static relay_function *find_relay(void)
{
#ifdef RELAY_IN_PROGRAM
    return relay;
#else
    return load_symbol(getenv("LIBRARY"), "relay", NULL);
#endif
}

static void crosses(void)
{
    relay_function *found = find_relay();
    check_relay(found);
    check_relay(found);
}

static void check_source(void *relay_return)
{
    outwards_cursor cursor;
    outwards_frame frame;
    outwards_walk_options options = { sizeof options, .skip = 2 };
    CHECK_EQ(outwards_cursor_init(&cursor, &options), OUTWARDS_OK);
    CHECK_EQ(outwards_cursor_next(&cursor, &frame), OUTWARDS_OK);
    CHECK_PTR(frame.address, relay_return);
    CHECK_STR(outwards_source_name(outwards_cursor_source(&cursor)), getenv("SOURCE"));

    int end;
    while ((end = outwards_cursor_next(&cursor, &frame)) == OUTWARDS_OK)
        ;
    CHECK_EQ(end, OUTWARDS_END_OUTERMOST);
}

static void uses_the_table(void)
{
    find_relay()(check_source);
}

MAIN(CASE(crosses), CASE(uses_the_table))
