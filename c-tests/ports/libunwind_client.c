/* A client that was compiled against the distribution's header, and its inline unw_getcontext. */
#include "../libunwind/walk.h"

static void walks_and_names(void)
{
    CURSOR_HERE;
    check_name(&cursor, __func__);
    struct walk walk = walk_from(cursor);
    check_whole(walk);
    CHECK_PTR(walk.ip[1], RETURN_ADDRESS());
}

MAIN(CASE(walks_and_names))
