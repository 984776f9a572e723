/* probe OBJECT < link-time addresses in hexadecimal
 *
 * Prints each address's calls, innermost first, as "symbol<TAB>function<TAB>file:line:column" with
 * "??" for what is unknown, and then an empty line. */
#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <outwards.h>
#include <stdio.h>

#include "support.h"

static const char *known(const char *text)
{
    return text ? text : "??";
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    struct link_map *map;
    void *handle = dlopen(argv[1], RTLD_LAZY);
    REQUIRE(handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0);
    for (uint64_t offset; scanf("%" SCNx64, &offset) == 1; puts("")) {
        outwards_frame frame = { .address = map->l_addr + offset, .flags = OUTWARDS_FRAME_EXACT };
        outwards_location at = { .size = sizeof at, .inlined = true };
        outwards_location all[128] = { { .size = sizeof *all } };
        size_t count, depth;
        REQUIRE(outwards_lookup_frames(NULL, &frame, 1, all, 128, &count) == OUTWARDS_OK && count <= 128);
        for (depth = 0; at.inlined; depth++) {
            CHECK_EQ(outwards_lookup(NULL, &frame, depth, &at), OUTWARDS_OK);
            CHECK_EQ(at.offset, offset);
            printf("%s\t%s\t%s:%u:%u\n", known(at.symbol), known(at.function), known(at.file), at.line, at.column);
            REQUIRE(depth < count);
            CHECK(all[depth].function == at.function && all[depth].file == at.file && all[depth].line == at.line);
        }
        CHECK_EQ(depth, count);
    }
    return 0;
}
