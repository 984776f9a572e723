/* _UCD_*, on the core file $CORE of offline/crash.c. Its program has been moved to ./moved, and
 * ./other is another build of it. */
#include <fcntl.h>
#include <libunwind-coredump.h>
#include <link.h>
#include <stdio.h>

#include "walk.h"

static struct UCD_info *core;
static unw_addr_space_t space;

static void open_core(unw_accessors_t *accessors)
{
    space = unw_create_addr_space(accessors, 0);
    core = _UCD_create(getenv("CORE"));
    REQUIRE(space && core);
}

/* How many frames of all threads are in a function. */
static int frames_in(const char *function)
{
    int count = 0;
    for (int thread = 0; thread < _UCD_get_num_threads(core); thread++) {
        unw_cursor_t cursor;
        _UCD_select_thread(core, thread);
        CHECK_EQ(unw_init_remote(&cursor, space, core), 0);
        do {
            char name[64];
            unw_get_proc_name(&cursor, name, sizeof name, NULL);
            count += !strcmp(name, function);
        } while (unw_step(&cursor) > 0);
    }
    _UCD_select_thread(core, 0);
    return count;
}

static void check_frames(void)
{
    CHECK_EQ(frames_in("crashes"), 1);
    CHECK_EQ(frames_in("main"), 1);
    CHECK_EQ(frames_in("runs"), 3);
    CHECK_EQ(frames_in("handles"), 1);
    CHECK_EQ(frames_in("sleeps"), 7);
}

/* Where the program's first byte was, which the first frame tells. */
static unw_word_t program_start(void)
{
    unw_cursor_t cursor;
    unw_word_t offset;
    char path[4096];
    CHECK_EQ(unw_init_remote(&cursor, space, core), 0);
    unw_word_t start = reg(&cursor, UNW_REG_IP) & ~(unw_word_t)4095;
    while (_UCD_access_mem(space, start, &offset, 0, core) || memcmp(&offset, ELFMAG, SELFMAG))
        start -= 4096;
    CHECK_EQ(unw_get_elf_filename(&cursor, path, sizeof path, &offset), 0);
    CHECK_STR(strrchr(path, '/'), "/crash");
    return start;
}

static void a_moved_file_is_given_by_address(void)
{
    open_core(&_UCD_accessors);
    CHECK_EQ(frames_in("main"), 0);
    unw_word_t start = program_start();
    CHECK_EQ(_UCD_add_backing_file_at_vaddr(core, start, "other"), -1);
    CHECK_EQ(_UCD_add_backing_file_at_vaddr(core, 4096, "moved"), -1);
    CHECK_EQ(_UCD_add_backing_file_at_vaddr(core, start, "moved"), 0);
    CHECK_EQ(_UCD_add_backing_file_at_vaddr(core, start, "missing"), -1);
    CHECK_EQ(_UCD_add_backing_file_at_vaddr(core, start, ""), -1);
    check_frames();
    _UCD_destroy(core);
}

static void a_moved_file_is_given_by_segment(void)
{
    open_core(&_UCD_accessors);
    ElfW(Ehdr) header;
    ElfW(Phdr) segment = { 0 };
    int file = open(getenv("CORE"), O_RDONLY), index = -1;
    REQUIRE(pread(file, &header, sizeof header, 0) > 0);
    for (unw_word_t start = program_start(); segment.p_vaddr != start;)
        REQUIRE(pread(file, &segment, sizeof segment, header.e_phoff + ++index * sizeof segment) > 0);
    CHECK_EQ(_UCD_add_backing_file_at_segment(core, -1, "moved"), -1);
    CHECK_EQ(_UCD_add_backing_file_at_segment(core, header.e_phnum, "moved"), -1);
    CHECK_EQ(_UCD_add_backing_file_at_segment(core, index, "moved"), 0);
    check_frames();
}

static int reads;

static int count_read(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write, void *core)
{
    reads++;
    return _UCD_access_mem(space, address, value, write, core);
}

static void a_client_may_wrap_the_accessors(void)
{
    unw_accessors_t accessors = _UCD_accessors;
    accessors.access_mem = count_read;
    open_core(&accessors);
    CHECK_EQ(_UCD_add_backing_file_at_vaddr(core, program_start(), "moved"), 0);
    check_frames();
    CHECK(reads > 0);
}

static void threads_are_selected(void)
{
    open_core(&_UCD_accessors);
    CHECK_EQ(_UCD_get_num_threads(core), 4);
    CHECK_EQ(_UCD_get_cursig(core), SIGSEGV);
    pid_t first = _UCD_get_pid(core);
    _UCD_select_thread(core, 3);
    pid_t last = _UCD_get_pid(core);
    CHECK(first > 0 && last > 0 && last != first);
    _UCD_select_thread(core, 4);
    _UCD_select_thread(core, -1);
    CHECK_EQ(_UCD_get_pid(core), last);
}

static void refuses_changes_and_other_files(void)
{
    open_core(&_UCD_accessors);
    unw_cursor_t cursor;
    CHECK_EQ(unw_init_remote(&cursor, space, core), 0);
    unw_word_t value = 0;
    CHECK_EQ(_UCD_access_mem(space, reg(&cursor, UNW_REG_SP), &value, 1, core), -UNW_EINVAL);
    CHECK_EQ(_UCD_access_mem(space, 8, &value, 0, core), -UNW_EINVAL);
    CHECK_EQ(_UCD_access_reg(space, 999, &value, 0, core), -UNW_EINVAL);
    CHECK_EQ(unw_set_reg(&cursor, UNW_REG_IP, 0), -UNW_EINVAL);
    CHECK_EQ(unw_resume(&cursor), -UNW_EINVAL);
    CHECK_EQ(unw_init_remote(&cursor, space, NULL), -UNW_EINVAL);
    CHECK(!_UCD_create("moved") && !_UCD_create("missing") && !_UCD_create(NULL));
}

MAIN(CASE(a_moved_file_is_given_by_address), CASE(a_moved_file_is_given_by_segment),
     CASE(a_client_may_wrap_the_accessors), CASE(threads_are_selected),
     CASE(refuses_changes_and_other_files))
