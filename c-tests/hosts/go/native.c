#include "_cgo_export.h"

#include <stdio.h>

long mix(long seed)
{
    char text[32];
    for (int i = 0; i < 20; i++)
        seed = (seed * 31 + snprintf(text, sizeof text, "%ld", seed)) % 1000003;
    return seed;
}

long call_back(long depth)
{
    return inGo(depth) + 1;
}
