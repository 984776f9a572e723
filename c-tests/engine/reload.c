/* Rules follow the code that is mapped now. small.so and large.so call from the same offset, out of
 * frames of different sizes. */
#include "tracer.h"

#include <dlfcn.h>
#include <stdio.h>

static void *check_library(const char *path)
{
    void *handle, *site;
    relay_function *relay = load_symbol(path, "relay", &handle);
    check_relay(relay);
    site = check_relay(relay);
    dlclose(handle);
    return site;
}

static void other_library_at_same_address(void)
{
    int same_site = 0;
    for (int i = 0; i < rounds(20); i++)
        same_site += check_library("./small.so") == check_library("./large.so");
    REQUIRE(same_site > 0);
}

static void other_library_at_same_path(void)
{
    for (int i = 0; i < rounds(20); i++) {
        REQUIRE(link(i % 2 ? "small.so" : "large.so", "either.so") == 0);
        check_library("./either.so");
        REQUIRE(unlink("either.so") == 0);
    }
}

static void file_replaced_then_deleted(void)
{
    REQUIRE(link("small.so", "loaded.so") == 0 && link("large.so", "upgrade.so") == 0);
    relay_function *relay = load_symbol("./loaded.so", "relay", NULL);
    REQUIRE(rename("upgrade.so", "loaded.so") == 0);
    check_relay(relay);
    REQUIRE(unlink("loaded.so") == 0);
    check_relay(relay);
}

MAIN(CASE(other_library_at_same_address), CASE(other_library_at_same_path),
     CASE(file_replaced_then_deleted))
