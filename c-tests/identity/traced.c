/* The files of processes that are traced through _UPT_ are shared, and freed with the last one. */
#include "plugins.h"

#include <libunwind-ptrace.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

static int report_and_stop(void)
{
    uintptr_t address = (uintptr_t)RETURN_ADDRESS();
    REQUIRE(write(100, &address, sizeof address) == sizeof address);
    return raise(SIGSTOP);
}

static void handles_share_and_free_files(void)
{
    enter_new_folder();
    unw_addr_space_t space = unw_create_addr_space(&_UPT_accessors, 0);
    void *handles[8];
    int ends[2];
    REQUIRE(pipe(ends) == 0 && dup2(ends[1], 100) == 100);
    for (size_t i = 0; i < COUNT(handles); i++) {
        char path[32], name[32];
        snprintf(path, sizeof path, "./copy-%zu.so", i);
        copy_file("../one.so", path);
        pid_t child = fork();
        if (child == 0) {
            REQUIRE(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
            _exit(((int (*)(int (*)(void), int))dlsym(load(path), "entry"))(report_and_stop, 0));
        }
        uintptr_t address;
        unw_word_t offset;
        REQUIRE(read(ends[0], &address, sizeof address) > 0 && waitpid(child, NULL, 0) == child);
        handles[i] = _UPT_create(child);
        CHECK_EQ(_UPT_get_proc_name(space, address, name, sizeof name, &offset, handles[i]), 0);
        CHECK_STR(name, "inner_one");
        REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    }
    CHECK(count_mappings("/copy-") > 0 && count_mappings("/copy-") <= 2);
    for (size_t i = 0; i < COUNT(handles); i++)
        _UPT_destroy(handles[i]);
    CHECK_EQ(count_mappings("/copy-"), 0);
    unw_destroy_addr_space(space);
}

MAIN(CASE(handles_share_and_free_files))
