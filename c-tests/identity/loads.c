/* Plugins that are copied, rebuilt, reloaded and overwritten keep their own names, or get none.
 * one.so (line 100) and two.so (line 200) have the same code; far.so (line 300) has other code. */
#include "plugins.h"

static void copies_share_one_file(void)
{
    enter_new_folder();
    for (int i = 0; i < rounds(200); i++) {
        char path[32];
        snprintf(path, sizeof path, "./copy-%d.so", i);
        copy_file("../one.so", path);
        void *plugin = load(path);
        outwards_frame frame = frame_in(plugin, false);
        check_named(NULL, frame, "inner_one", 100);
        CHECK_STR(outermost(NULL, frame).module, path);
        REQUIRE(dlclose(plugin) == 0 && unlink(path) == 0);
    }
    CHECK(count_mappings("/copy-") <= 2);
}

static void rebuilt_while_loaded(void)
{
    enter_new_folder();
    for (int is_named_first = 0; is_named_first < 2; is_named_first++) {
        copy_file("../one.so", "next.so");
        REQUIRE(rename("next.so", "plugin.so") == 0);
        void *plugin = load("./plugin.so");
        if (is_named_first)
            check_named(NULL, frame_in(plugin, false), "inner_one", 100);
        copy_file("../two.so", "next.so");
        REQUIRE(rename("next.so", "plugin.so") == 0);
        check_true_or_unnamed(NULL, frame_in(plugin, true), "other_one", 100);
        dlclose(plugin);
        plugin = load("./plugin.so");
        check_named(NULL, frame_in(plugin, true), "other_two", 200);
        dlclose(plugin);
    }
}

static void overwritten_between_loads(void)
{
    enter_new_folder();
    for (int i = 0; i < 6; i++) {
        copy_file(i % 2 ? "../two.so" : "../one.so", "plugin.so");
        void *plugin = load("./plugin.so");
        /* The later rounds ask for what nobody has read of the earlier files. */
        const char *functions[] = { "inner_one", "inner_two", "other_one", "other_two" };
        check_named(NULL, frame_in(plugin, i % 4 > 1), functions[i % 4], i % 2 ? 200 : 100);
        dlclose(plugin);
    }
}

static void deleted_after_each_load(void)
{
    enter_new_folder();
    for (int i = 0; i < 6; i++) {
        char build[16], function[16];
        const char *name = (const char *[]){ "one", "two", "far" }[i % 3];
        snprintf(build, sizeof build, "../%s.so", name);
        snprintf(function, sizeof function, "inner_%s", name);
        copy_file(build, "plugin.so");
        void *plugin = load("./plugin.so");
        REQUIRE(unlink("plugin.so") == 0);
        check_true_or_unnamed(NULL, frame_in(plugin, false), function, 100 + i % 3 * 100);
        dlclose(plugin);
    }
}

static outwards_frame cursor_frame;

static NOINLINE int step_to_caller(void)
{
    outwards_cursor cursor;
    CHECK_EQ(outwards_cursor_init(&cursor, NULL), OUTWARDS_OK);
    for (int i = 0; i < 2; i++)
        CHECK_EQ(outwards_cursor_next(&cursor, &cursor_frame), OUTWARDS_OK);
    return 0;
}

static void saved_frames_outlast_their_library(void)
{
    enter_new_folder();
    copy_file("../one.so", "one.so");
    copy_file("../two.so", "two.so");
    void *plugin = load("./one.so");
    outwards_frame saved[3];
    /* The later traces come from the caches. */
    for (int i = 0; i < 100; i++)
        saved[i > 0] = frame_in(plugin, false);
    ((int (*)(int (*)(void), int))dlsym(plugin, "entry"))(step_to_caller, false);
    saved[2] = cursor_frame;
    dlclose(plugin);
    outwards_frame newcomer = frame_in(load("./two.so"), false);
    for (size_t i = 0; i < COUNT(saved); i++) {
        check_named(NULL, saved[i], "inner_one", 100);
        CHECK_STR(outermost(NULL, saved[i]).module, "./one.so");
    }
    check_named(NULL, newcomer, "inner_two", 200);
    /* A frame that the client has made up is named from what is there now. */
    check_named(NULL, (outwards_frame){ newcomer.address, 0 }, "inner_two", 200);
    check_named(NULL, (outwards_frame){ newcomer.address, ~0ull << 16 }, "inner_two", 200);
}

static void saved_frames_get_no_names_from_a_rebuild(void)
{
    enter_new_folder();
    copy_file("../one.so", "plugin.so");
    void *plugin = load("./plugin.so");
    outwards_frame saved = frame_in(plugin, false);
    dlclose(plugin);
    REQUIRE(unlink("plugin.so") == 0);
    copy_file("../two.so", "plugin.so");
    check_named(NULL, frame_in(load("./plugin.so"), false), "inner_two", 200);
    check_true_or_unnamed(NULL, saved, "inner_one", 100);
}

static void a_twin_outlasts_the_file_that_it_shares(void)
{
    enter_new_folder();
    copy_file("../one.so", "first.so");
    copy_file("../one.so", "second.so");
    void *first = load("./first.so"), *second = load("./second.so");
    check_named(NULL, frame_in(first, false), "inner_one", 100);
    check_named(NULL, frame_in(second, false), "inner_one", 100);
    dlclose(first);
    copy_file("../two.so", "first.so");
    check_named(NULL, frame_in(second, true), "other_one", 100);
}

/* The process lives for as long as it stays out of the library. */
static void emptied_while_loaded(void)
{
    enter_new_folder();
    copy_file("../one.so", "traced.so");
    copy_file("../far.so", "unseen.so");
    outwards_frame traced = frame_in(load("./traced.so"), false);
    outwards_frame unseen = { (uintptr_t)CODE_OF(dlsym(load("./unseen.so"), "entry")), OUTWARDS_FRAME_EXACT };
    REQUIRE(truncate("traced.so", 0) == 0 && truncate("unseen.so", 0) == 0);
    check_true_or_unnamed(NULL, traced, "inner_one", 100);
    CHECK(!outermost(NULL, unseen).line);
    _exit(0);
}

MAIN(CASE(emptied_while_loaded), CASE(copies_share_one_file), CASE(rebuilt_while_loaded), CASE(overwritten_between_loads),
     CASE(deleted_after_each_load), CASE(saved_frames_outlast_their_library),
     CASE(saved_frames_get_no_names_from_a_rebuild), CASE(a_twin_outlasts_the_file_that_it_shares))
