/* outwards_lookup_frames gives what outwards_lookup gives, in any room and for any size of element. */
#include <outwards.h>
#include <stddef.h>
#include <string.h>

#include "support.h"

static outwards_frame frames[3];

static inline __attribute__((always_inline)) void inlined(void)
{
    size_t count;
    outwards_trace(NULL, frames, 2, &count);
    REQUIRE(count == 2);
}

__attribute__((noinline)) static void holder(void)
{
    inlined();
}

int main(void)
{
    holder();
    frames[2] = (outwards_frame){ .address = 8 };
    outwards_location all[8] = { { .size = sizeof *all } };
    size_t count, next = 0;
    CHECK_EQ(outwards_lookup_frames(NULL, frames, 3, all, 8, &count), OUTWARDS_OK);
    REQUIRE(count == 4);
    CHECK(!strcmp(all[0].function, "inlined") && !strcmp(all[2].function, "main") && !all[3].function);
    for (size_t frame = 0; frame < 3; frame++) {
        outwards_location one = { .size = sizeof one, .inlined = true };
        for (size_t depth = 0; one.inlined; depth++, next++) {
            CHECK_EQ(outwards_lookup(NULL, &frames[frame], depth, &one), OUTWARDS_OK);
#define SAME(field) (one.field == all[next].field)
            CHECK(SAME(size) && SAME(function) && SAME(symbol) && SAME(start) && SAME(inlined));
            CHECK(SAME(file) && SAME(line) && SAME(column) && SAME(problem));
            CHECK(SAME(module) && SAME(offset) && SAME(build_id) && SAME(build_id_size));
        }
    }

    struct { size_t size; const char *function; } brief[3] = { { .size = sizeof *brief } };
    CHECK_EQ(outwards_lookup_frames(NULL, frames, 3, (outwards_location *)brief, 2, &count), OUTWARDS_OK);
    CHECK(count == 4 && brief[1].function == all[1].function && !brief[2].size);
    CHECK_EQ(outwards_lookup_frames(NULL, frames, 3, NULL, 0, &count), OUTWARDS_OK);
    CHECK_EQ(count, 4);
    CHECK_EQ(outwards_lookup_frames(NULL, NULL, 0, NULL, 0, &count), OUTWARDS_OK);
    CHECK_EQ(count, 0);
    CHECK_EQ(outwards_lookup_frames(NULL, NULL, 1, all, 8, &count), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_lookup_frames(NULL, frames, 1, NULL, 8, &count), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_lookup_frames(NULL, frames, 1, all, 8, NULL), OUTWARDS_ERROR_ARGUMENT);
    all[0].size = 0;
    CHECK_EQ(outwards_lookup_frames(NULL, frames, 1, all, 8, &count), OUTWARDS_ERROR_UNSUPPORTED);
    return 0;
}
