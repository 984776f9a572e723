/* usage: throws PLUGIN DEPTH
 * A C program, as Python is, that prints the nanoseconds of a throw in a C++ plugin. */
#include "support.h"

#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

enum { BATCHES = 10, THROWS = 500 };

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    int (*throw_from)(int) = dlsym(dlopen(argv[1], RTLD_NOW), "throw_from");
    REQUIRE(throw_from);
    clock_t least = 0;
    for (int batch = 0, depth = atoi(argv[2]); batch < BATCHES; batch++) {
        clock_t start = clock();
        for (int i = 0; i < THROWS; i++)
            REQUIRE(throw_from(depth) == 1);
        clock_t time = clock() - start;
        least = batch == 0 || time < least ? time : least;
    }
    printf("%f\n", 1e9 * least / CLOCKS_PER_SEC / THROWS);
}
