/* Modules that come and go, with and without outwards_refresh_modules. */
#include <dlfcn.h>
#include <outwards.h>

#include "support.h"

int backtrace(void **frames, int size);
char **backtrace_symbols(void *const *frames, int count);

static void *in_plugin;

static void trace_through_plugin(void)
{
    void *frames[64];
    int count = backtrace(frames, 64);
    in_plugin = RETURN_ADDRESS();
    CHECK(find_chain(frames, count) > 0);
}

static bool is_named(void)
{
    char **names = backtrace_symbols(&in_plugin, 1);
    bool has_name = strstr(names[0], "call_back") != NULL;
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

static void a_refreshed_module_has_tables_and_names(void)
{
    void *handle;
    void (*call_back)(void (*)(void)) = load_symbol("./plugin.so", "call_back", &handle);
    CHECK_EQ(outwards_refresh_modules(), 0);
    call_back(trace_through_plugin);
    CHECK(is_named());
    call_back(note_source);
    CHECK(source_of_caller != OUTWARDS_SOURCE_INSTRUCTIONS);
    CHECK(source_of_caller != OUTWARDS_SOURCE_FRAME_POINTER);

    REQUIRE(dlclose(handle) == 0);
    bool is_loaded = dlopen("./plugin.so", RTLD_NOW | RTLD_NOLOAD) != NULL;
    CHECK_EQ(is_named(), is_loaded);
}

MAIN(CASE(a_refreshed_module_has_tables_and_names))
