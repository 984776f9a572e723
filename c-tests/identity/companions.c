/* Each copy of a build looks for debug files in its own places, and survives their being rewritten.
 * one.so is whole. bare.so is stripped of all, and has its rules in bare.debug alone. split.so has
 * its inlined calls in one.dwo, which it knows as split.dwo; two.dwo is another build's. */
#include "plugins.h"

static void place(const char *folder, const char *build, const char *companion, const char *as)
{
    char path[64];
    REQUIRE(mkdir(folder, 0700) == 0);
    snprintf(path, sizeof path, "%s/plugin.so", folder);
    copy_file(build, path);
    snprintf(path, sizeof path, "%s/%s", folder, companion ? as : "");
    if (companion)
        copy_file(companion, path);
}

static void a_twin_with_symbols_gets_them(void)
{
    enter_new_folder();
    place("lacking", "../stripped.so", NULL, NULL);
    place("whole", "../one.so", NULL, NULL);
    place("beside", "../stripped.so", "../one.so", "plugin.so.debug");
    void *lacking = load("lacking/plugin.so");
    CHECK(!outermost(NULL, frame_in(lacking, false)).function);
    check_named(NULL, frame_in(load("whole/plugin.so"), false), "inner_one", 100);
    check_named(NULL, frame_in(load("beside/plugin.so"), false), "inner_one", 100);
    dlclose(lacking);
}

static void a_twin_with_symbols_in_the_same_place(void)
{
    enter_new_folder();
    for (int is_whole = 0; is_whole < 2; is_whole++) {
        copy_file(is_whole ? "../one.so" : "../stripped.so", "plugin.so");
        void *plugin = load("./plugin.so");
        CHECK_EQ(outermost(NULL, frame_in(plugin, false)).line, is_whole ? 100 : 0);
        REQUIRE(dlclose(plugin) == 0 && unlink("plugin.so") == 0);
    }
}

static void a_twin_with_its_split_unit_gets_it(void)
{
    enter_new_folder();
    place("lacking", "../split.so", NULL, NULL);
    place("beside", "../split.so", "../one.dwo", "split.dwo");
    outwards_location at = innermost(NULL, frame_in(load("lacking/plugin.so"), false));
    CHECK(!at.inlined && strstr(at.problem, "split.dwo"));
    CHECK_STR(innermost(NULL, frame_in(load("beside/plugin.so"), false)).function, "inlined_one");
}

static void split_unit_rewritten_in_place(void)
{
    enter_new_folder();
    place("in", "../split.so", "../one.dwo", "split.dwo");
    void *plugin = load("in/plugin.so");
    CHECK_STR(innermost(NULL, frame_in(plugin, false)).function, "inlined_one");
    /* Its old name shows nothing of the change. */
    REQUIRE(rename("in/split.dwo", "in/moved.dwo") == 0);
    copy_file("../two.dwo", "in/moved.dwo");
    const char *function = innermost(NULL, frame_in(plugin, true)).function;
    CHECK(!strcmp(function, "inlined_one") || !strcmp(function, "other_one"));
}

static void debug_file_emptied_between_traces(void)
{
    enter_new_folder();
    place("in", "../bare.so", "../bare.debug", "plugin.so.debug");
    void *plugin = load("in/plugin.so");
    check_named(NULL, frame_in(plugin, false), "inner_one", 100);
    size_t whole = frame_count;
    REQUIRE(truncate("in/plugin.so.debug", 0) == 0);
    outwards_frame frame = frame_in(plugin, true);
    CHECK_EQ(frame_count, whole);
    check_true_or_unnamed(NULL, frame, "other_one", 100);
}

static void debug_file_copied_over_itself(void)
{
    enter_new_folder();
    place("in", "../stripped.so", "../one.so", "plugin.so.debug");
    void *plugin = load("in/plugin.so");
    check_named(NULL, frame_in(plugin, false), "inner_one", 100);
    copy_file("../one.so", "in/plugin.so.debug");
    check_named(NULL, frame_in(plugin, true), "other_one", 100);
}

MAIN(CASE(a_twin_with_symbols_gets_them), CASE(a_twin_with_symbols_in_the_same_place),
     CASE(a_twin_with_its_split_unit_gets_it), CASE(split_unit_rewritten_in_place),
     CASE(debug_file_emptied_between_traces), CASE(debug_file_copied_over_itself))
