/* A user's program: prints the name of its own function. */
#include <outwards.h>
#include <outwards/libdw.h>
#include <stdio.h>

int main(void)
{
    Location location;
    LibdwSession *session = libdwInit();
    Backtrace *trace = libdwGetBacktrace(session);
    if (!trace || trace->n_frames < 3 ||
        libdwLookupLocation(session, &location, trace->last->frames[0]) != 0)
        return 1;
    puts(location.function ? location.function : "?");
    return 0;
}
