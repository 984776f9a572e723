/* Spaces share the files of their session, which frees them. The builds are those of loads.c. */
#include "plugins.h"

enum { BASE = 0x10000000 };

/* The frames of the inner and the other function, if the plugin were loaded at BASE. */
static outwards_frame at_base[2];

static void set_up(void)
{
    enter_new_folder();
    void *plugin = load("../one.so");
    for (int i = 0; i < 2; i++) {
        uint64_t offset = outermost(NULL, frame_in(plugin, i)).offset;
        at_base[i] = (outwards_frame){ BASE + offset, OUTWARDS_FRAME_EXACT };
    }
}

/* A process whose root is a new folder, with a copy of `build` as its /lib.so. */
static outwards_space *container(outwards_session *session, const char *root, const char *build)
{
    char path[64];
    snprintf(path, sizeof path, "%s/lib.so", root);
    REQUIRE(mkdir(root, 0700) == 0);
    copy_file(build, path);
    outwards_space *space;
    outwards_space_options options = { .size = sizeof options, .root = root, .session = session };
    outwards_mapping mapping = { .size = sizeof mapping, .start = BASE, .length = 1 << 20, .path = "/lib.so" };
    CHECK_EQ(outwards_space_create(outwards_space_arch(NULL), &options, &space), OUTWARDS_OK);
    CHECK_EQ(outwards_space_add_mapping(space, &mapping), OUTWARDS_OK);
    return space;
}

static void roots_share_one_file(void)
{
    set_up();
    outwards_location first = { 0 };
    for (int i = 0; i < 20; i++) {
        char root[32];
        snprintf(root, sizeof root, "root-%d", i);
        outwards_space *space = container(NULL, root, "../two.so");
        outwards_location at = outermost(space, at_base[0]);
        outwards_space_destroy(space);
        first = i ? first : at;
        CHECK_PTR(at.function, first.function);
    }
    CHECK(count_mappings("/root-") <= 2);
    /* Without a session, strings outlast their space. */
    CHECK_STR(first.function, "inner_two");
    CHECK_STR(first.module, "/lib.so");
}

static void a_session_goes_with_its_last_space(void)
{
    set_up();
    outwards_session *session;
    outwards_space *copy;
    CHECK_EQ(outwards_session_create(&session), OUTWARDS_OK);
    outwards_space *one = container(session, "root-one", "../one.so");
    outwards_space *two = container(session, "root-two", "../two.so");
    outwards_location kept = outermost(one, at_base[0]);
    CHECK_EQ(outwards_space_copy(two, &copy), OUTWARDS_OK);
    outwards_space_destroy(one);
    outwards_space_destroy(two);
    outwards_session_release(session);
    CHECK_STR(kept.function, "inner_one");
    CHECK_STR(kept.module, "/lib.so");
    check_named(copy, at_base[1], "other_two", 200);
    CHECK(count_mappings("/root-") > 0);
    outwards_space_destroy(copy);
    CHECK_EQ(count_mappings("/root-"), 0);
    outwards_session_release(NULL);
    CHECK_EQ(outwards_session_create(NULL), OUTWARDS_ERROR_ARGUMENT);
}

static long resident_pages(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(file && fscanf(file, "%*d %ld", &pages) == 1 && fclose(file) == 0);
    return pages;
}

static void memory_does_not_grow(void)
{
    set_up();
    long before = 0;
    for (int i = 0; i < 1200; i++) {
        outwards_session *session;
        CHECK_EQ(outwards_session_create(&session), OUTWARDS_OK);
        /* A later session's tables may lie where an earlier one's did. */
        outwards_space *space = container(session, "root", i % 2 ? "../two.so" : "../one.so");
        check_named(space, at_base[0], i % 2 ? "inner_two" : "inner_one", i % 2 ? 200 : 100);
        outwards_space_destroy(space);
        outwards_session_release(session);
        REQUIRE(unlink("root/lib.so") == 0 && rmdir("root") == 0);
        before = i == 200 ? resident_pages() : before;
    }
    CHECK((resident_pages() - before) * getpagesize() < 768 << 10);
}

static void a_root_outlasts_the_file_that_it_shares(void)
{
    set_up();
    outwards_space *first = container(NULL, "first", "../two.so");
    outwards_space *second = container(NULL, "second", "../two.so");
    copy_file("../one.so", "first/lib.so");
    check_named(second, at_base[0], "inner_two", 200);
    check_true_or_unnamed(first, at_base[1], "other_two", 200);
    outwards_space_destroy(first);
    outwards_space_destroy(second);
}

MAIN(CASE(roots_share_one_file), CASE(a_session_goes_with_its_last_space),
     CASE(memory_does_not_grow), CASE(a_root_outlasts_the_file_that_it_shares))
