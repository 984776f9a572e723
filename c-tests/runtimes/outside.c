/* All that a child has published, seen from outside: live, in a container, and in its core file. */
#include "dump_writer.h"
#include "map_writer.h"
#include "object_list.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

static uint64_t code;

static void publish_files(void)
{
    publish(code, 64, "by the map");
    open_dump();
    load(1, code + 64, 64, "by the dump");
}

static void publish_all(void)
{
    add_object(code + 1024);
    publish_files();
}

static void check_all(outwards_space *space)
{
    CHECK_NAME(space, code, "by the map");
    CHECK_NAME(space, code + 64, "by the dump");
    CHECK_NAME(space, code + 1024, "hot_loop");
    CHECK(locate(space, code + 1024).line > 0);
    outwards_space_destroy(space);
}

static void check_attached(pid_t pid)
{
    outwards_space *space;
    CHECK_EQ(outwards_space_attach(pid, NULL, &space), OUTWARDS_OK);
    check_all(space);
}

static void in_a_live_process(void)
{
    code = map_code(4096);
    pid_t child = start_child(publish_all);
    check_attached(child);
    unlink(map_of(child));
}

static pid_t *contained;

/* The working folder may lie in the /tmp that is hidden. */
static void publish_in_new_tmp(void)
{
    add_object(code + 1024);
    REQUIRE(chdir("/tmp") == 0);
    publish_files();
}

/* It is process 1 there, and has a /tmp of its own. */
static void publish_in_container(void)
{
    if (unshare(CLONE_NEWPID | CLONE_NEWNS) == 0 && mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0 &&
        mount("none", "/tmp", "tmpfs", 0, NULL) == 0)
        *contained = start_child(publish_in_new_tmp);
}

static void in_a_container(void)
{
    code = map_code(4096);
    contained = mmap(NULL, sizeof *contained, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    start_child(publish_in_container);
    if (*contained)
        check_attached(*contained);
    else
        say("only root can make a container");
    CHECK_NAME(NULL, code, "(none)");
}

static void in_a_core_file(void)
{
    code = map_code(4096);
    pid_t child = start_child(publish_all);
    char command[100];
    snprintf(command, sizeof command, "gdb -nx -batch -p %d -ex 'generate-core-file core' >gdb.log 2>&1", child);
    REQUIRE(system(command) == 0 && kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    outwards_space *space;
    CHECK_EQ(outwards_space_open_core("core", NULL, &space), OUTWARDS_OK);
    check_all(space);
    unlink(map_of(child));
}

MAIN(CASE(in_a_live_process), CASE(in_a_container), CASE(in_a_core_file))
