/* usage: core CORE PROGRAM
 *
 * Prints the threads of a core file and their frames, with calls that need no libdw. */
#include "support.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

static int print_frame(Dwfl_Frame *frame, void *dwfl)
{
    Dwarf_Addr address, place;
    Dwarf_Word sp;
    bool is_activation;
    const unsigned char *id;
    int line = 0;
    CHECK(dwfl_frame_pc(frame, &address, &is_activation));
    CHECK_EQ(dwfl_frame_reg(frame, 7, &sp), 0);
    address -= !is_activation;
    Dwfl_Module *module = dwfl_addrmodule(dwfl, address);
    const char *name = dwfl_module_addrname(module, address);
    dwfl_lineinfo(dwfl_module_getsrc(module, address), NULL, &line, NULL, NULL, NULL);
    CHECK(dwfl_module_build_id(module, &id, &place) >= 8);
    printf("%" PRIx64 " %" PRIx64 " %s:%d, build %02x%02x at %" PRIx64 "\n", address, sp,
           name ? name : "?", line, id[0], id[7], place);
    return DWARF_CB_OK;
}

static int print_thread(Dwfl_Thread *thread, void *dwfl)
{
    printf("thread %d\n", dwfl_thread_tid(thread));
    CHECK_EQ(dwfl_thread_getframes(thread, print_frame, dwfl), 0);
    return DWARF_CB_OK;
}

static Elf *open_elf(const char *path)
{
    return elf_begin(open(path, O_RDONLY), ELF_C_READ_MMAP, NULL);
}

int main(UNUSED int argc, char **argv)
{
    static const Dwfl_Callbacks finders = {
        .find_elf = dwfl_build_id_find_elf,
        .find_debuginfo = dwfl_standard_find_debuginfo,
    };
    elf_version(EV_CURRENT);
    Dwfl *dwfl = dwfl_begin(&finders);
    CHECK_EQ(dwfl_core_file_attach(dwfl, open_elf(argv[2])), -1);
    CHECK(strstr(dwfl_errmsg(-1), "ile"));
    dwfl_end(dwfl);

    Elf *core = open_elf(argv[1]);
    dwfl = dwfl_begin(&finders);
    CHECK(dwfl_core_file_report(dwfl, core, argv[2]) >= 4);
    CHECK_EQ(dwfl_report_end(dwfl, NULL, NULL), 0);
    pid_t pid = dwfl_core_file_attach(dwfl, core);
    CHECK_EQ(dwfl_pid(dwfl), pid);
    printf("process %d\n", pid);
    CHECK_EQ(dwfl_getthreads(dwfl, print_thread, dwfl), 0);
    CHECK_EQ(dwfl_getthread_frames(dwfl, pid, print_frame, dwfl), 0);
    CHECK_EQ(dwfl_getthread_frames(dwfl, pid - 1, print_frame, dwfl), -1);
    dwfl_end(dwfl);
    CHECK_EQ(elf_end(core), 0);
}
