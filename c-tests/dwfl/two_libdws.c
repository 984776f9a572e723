/* Two plugins of private_libdw.c, each with its own copy, beneath a preloaded library. */
#include "support.h"

#include <dlfcn.h>

struct plugin {
    void *handle, *session;
    int (*its_errno)(void);
};

#define CALL(plugin, type, name, ...) \
    ((type(*)(void *, ...))dlsym((plugin)->handle, name))(__VA_ARGS__)

static void load(struct plugin *plugin, const char *path)
{
    REQUIRE((plugin->handle = dlopen(path, RTLD_NOW)));
    plugin->its_errno = dlsym(plugin->handle, "dwfl_errno");
    CHECK((plugin->session = CALL(plugin, void *, "begin", NULL)));
    CHECK(CALL(plugin, bool, "sees_its_own_error", plugin->session));
}

static void each_call_reaches_the_right_copy(void)
{
    struct plugin plugins[2];
    load(plugins, "./a.so");
    load(plugins + 1, "./b.so");
    CHECK(plugins[0].its_errno != plugins[1].its_errno);
    for (struct plugin *it = plugins; it < plugins + 2; it++) {
        CHECK_EQ(CALL(it, pid_t, "fail_in_session", it->session), -1);
        CHECK(it->its_errno());
    }
    for (struct plugin *it = plugins; it < plugins + 2; it++) {
        CHECK(!CALL(it, void *, "fail_in_module", CALL(it, void *, "report", it->session, "a.so")));
        CHECK(it->its_errno());
    }
    for (struct plugin *it = plugins; it < plugins + 2; it++)
        CHECK(CALL(it, bool, "sees_its_own_error", it->session));
}

MAIN(CASE(each_call_reaches_the_right_copy))
