/* One case for each verdict that the harness can reach. */
#include "support.h"

#include <link.h>

static void holds(void)
{
    void *frames[] = { NULL, chain_address(0), chain_address(1), chain_address(2) };
    CHECK_EQ(find_chain(frames, 4), 1);
    CHECK_EQ(find_chain(frames, 3), -1);
}

static void fails(void)
{
    CHECK(1 + 1 == 3);
}

static void checks_nothing(void)
{
}

static void crashes(void)
{
    abort();
}

static int is_library(struct dl_phdr_info *module, UNUSED size_t size, UNUSED void *data)
{
    return strstr(module->dlpi_name, "/liboutwards.so") != NULL;
}

static void has_library(void)
{
    CHECK(dl_iterate_phdr(is_library, NULL));
}

MAIN(CASE(holds), CASE(fails), CASE(checks_nothing), CASE(crashes), CASE(has_library))
