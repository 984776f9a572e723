/* Each interface names the code to which a signal handler returns. */
#include <outwards.h>
#include <outwards/libdw.h>
#include <sys/resource.h>

#include "walk.h"

static void check_trampoline(const char *name)
{
    CHECK(name && (strstr(name, "restore") || strstr(name, "sigreturn") || strstr(name, "sigtramp")));
}

static void name_caller(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *interrupted)
{
    char name[64];
    unw_word_t offset = 0xdead;
    CURSOR_HERE;
    CHECK_EQ(unw_step(&cursor), 1);
    CHECK_EQ(unw_get_proc_name(&cursor, name, sizeof name, &offset), 0);
    check_trampoline(name);
    CHECK(offset <= 8);
    CHECK_EQ(unw_get_proc_name(&cursor, name, 3, &offset), -UNW_ENOMEM);
    CHECK_STR(name, "__");

    outwards_frame frame = { (uintptr_t)RETURN_ADDRESS(), OUTWARDS_FRAME_EXACT | OUTWARDS_FRAME_SIGNAL_TRAMPOLINE };
    outwards_location location = { .size = sizeof location };
    CHECK_EQ(outwards_lookup(NULL, &frame, 0, &location), 0);
    check_trampoline(location.function);
#ifdef __x86_64__ /* Elsewhere an emulator may keep it outside every module. */
    CHECK_EQ(unw_get_proc_name_by_ip(unw_local_addr_space, frame.address, name, sizeof name, &offset, NULL), 0);
    CHECK_STR(name, "__restore_rt");
    CHECK_EQ(offset, 0);
    Location place;
    CHECK_EQ(libdwLookupLocation(libdwInit(), &place, RETURN_ADDRESS()), 0);
    CHECK_STR(place.function, "__restore_rt");
#endif
}

static void the_trampoline_has_a_name(void)
{
    on_signal(SIGUSR1, name_caller);
    raise(SIGUSR1);
}

/* With no descriptor to spare, no debug file is found. */
static void also_without_a_debug_file(void)
{
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 3 }) == 0);
    the_trampoline_has_a_name();
}

static void no_name_still_gives_an_offset(void)
{
    char name[] = "stale";
    unw_word_t offset = 0xdead;
    CHECK_EQ(unw_get_proc_name_by_ip(unw_local_addr_space, 64, name, sizeof name, &offset, NULL), -UNW_ENOINFO);
    CHECK_STR(name, "");
    CHECK_EQ(offset, 0);
}

MAIN(CASE(the_trampoline_has_a_name), CASE(also_without_a_debug_file), CASE(no_name_still_gives_an_offset))
