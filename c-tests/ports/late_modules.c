/* Modules that come and go. The library is not told of them, unless a case says so. */
#include <dlfcn.h>
#include <outwards.h>

#include "system_calls.h"
#include "support.h"

int backtrace(void **frames, int size);
char **backtrace_symbols(void *const *frames, int count);

typedef void plugin_function(void (*)(void));

static void *in_plugin;

static void trace_through_plugin(void)
{
    void *frames[64];
    int count = backtrace(frames, 64);
    in_plugin = RETURN_ADDRESS();
    CHECK(find_chain(frames, count) > 0);
}

static bool is_named(const char *name)
{
    char **names = backtrace_symbols(&in_plugin, 1);
    bool has_name = strstr(names[0], name) != NULL;
    free(names);
    return has_name;
}

static int source_of_caller;

static void note_source(void)
{
    outwards_cursor cursor;
    outwards_frame frame;
    CHECK_EQ(outwards_cursor_init(&cursor, NULL), 0);
    for (int depth = 0; depth < 3; depth++)
        CHECK_EQ(outwards_cursor_next(&cursor, &frame), 0);
    source_of_caller = outwards_cursor_source(&cursor);
}

static void check_plugin(plugin_function *function, const char *name)
{
    function(trace_through_plugin);
    CHECK(is_named(name));
    function(note_source);
    CHECK(source_of_caller != OUTWARDS_SOURCE_INSTRUCTIONS);
    CHECK(source_of_caller != OUTWARDS_SOURCE_FRAME_POINTER);
}

static void load_and_unload(const char *path, const char *name, bool refreshes)
{
    void *handle;
    plugin_function *function = load_symbol(path, name, &handle);
    CHECK(!refreshes || outwards_refresh_modules() == 0);
    check_plugin(function, name);
    REQUIRE(dlclose(handle) == 0);
    bool is_loaded = dlopen(path, RTLD_NOW | RTLD_NOLOAD) != NULL;
    CHECK_EQ(is_named(name), is_loaded);
}

static void a_refreshed_module_has_tables_and_names(void)
{
    load_and_unload("./plugin.so", "call_back", true);
}

/* The two have the same headers, and get the same address and the same record of the loader's. */
static void loads_and_unloads_are_noticed(void)
{
    for (int round = 0; round < 3; round++) {
        load_and_unload("./plugin.so", "call_back", false);
        load_and_unload("./second.so", "ring_back", false);
    }
}

static void a_module_that_is_not_linked_at_zero(void)
{
    load_and_unload("./placed.so", "call_back", false);
}

static void a_failed_load_leaves_nothing(void)
{
    plugin_function *function = load_symbol("./plugin.so", "call_back", NULL);
    check_plugin(function, "call_back");
    REQUIRE(!dlopen("./unbound.so", RTLD_NOW));
    check_plugin(function, "call_back");
    load_and_unload("./second.so", "ring_back", false);
}

static volatile bool is_over;

static void churn(void)
{
    while (!is_over) {
        dlclose(dlopen("./second.so", RTLD_NOW));
        dlopen("./unbound.so", RTLD_NOW);
    }
}

static void others_come_and_go_meanwhile(void)
{
    plugin_function *function = load_symbol("./plugin.so", "call_back", NULL);
    pthread_t other = start_thread(churn);
    for (int round = 0; round < rounds(20000); round++)
        check_plugin(function, "call_back");
    is_over = true;
    join_thread(other);
}

static void no_module_is_cheap_to_tell(void)
{
    check_plugin(load_symbol("./plugin.so", "call_back", NULL), "call_back");
    outwards_frame frame = { (uintptr_t)map_guarded(64 << 10), OUTWARDS_FRAME_EXACT };
    /* Now and then a lookup asks whether a runtime has published a name. */
    int costly = 0;
    for (int round = 0; round < 5000; round++) {
        outwards_location location = { .size = sizeof location };
        outwards_frame next = { frame.address + round % 16 * 4096, frame.flags };
        system_calls = 0;
        outwards_lookup(NULL, &next, 0, &location);
        costly += system_calls != 0;
        REQUIRE(!location.function);
    }
    CHECK(costly < 250);
}

MAIN(CASE(a_refreshed_module_has_tables_and_names), CASE(loads_and_unloads_are_noticed),
     CASE(a_module_that_is_not_linked_at_zero), CASE(a_failed_load_leaves_nothing),
     CASE(others_come_and_go_meanwhile), CASE(no_module_is_cheap_to_tell))
