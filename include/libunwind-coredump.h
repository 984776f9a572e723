/* Accessors for a core file of this processor:
 *
 *     unw_addr_space_t space = unw_create_addr_space(&_UCD_accessors, 0);
 *     struct UCD_info *core = _UCD_create(path);
 *     unw_init_remote(&cursor, space, core);    for the selected thread
 *
 * A handle belongs to one thread at a time. It finds the files that the core lists by itself. Nothing
 * can be written or resumed: that gives -UNW_EINVAL. */
#ifndef LIBUNWIND_COREDUMP_H
#define LIBUNWIND_COREDUMP_H

#include "libunwind.h"

#ifdef __cplusplus
extern "C" {
#endif

struct UCD_info;

extern unw_accessors_t _UCD_accessors;

/* Returns NULL if the file is no core of this processor, or cannot be read. */
struct UCD_info *_UCD_create(const char *path);
void _UCD_destroy(struct UCD_info *core);

int _UCD_get_num_threads(struct UCD_info *core);
/* Counts from 0, which is selected at first and took the signal. Other numbers change nothing. */
void _UCD_select_thread(struct UCD_info *core, int index);
/* The selected thread's id, and the signal that ended the process. */
pid_t _UCD_get_pid(struct UCD_info *core);
int _UCD_get_cursig(struct UCD_info *core);

/* Says where the file is now that was mapped at an address, or at the program header with an index.
 * Returns 0, or -1 if nothing was mapped there, or the file cannot be read or is another build. */
int _UCD_add_backing_file_at_vaddr(struct UCD_info *core, unsigned long address, const char *path);
int _UCD_add_backing_file_at_segment(struct UCD_info *core, int index, const char *path);

int _UCD_find_proc_info(unw_addr_space_t, unw_word_t ip, unw_proc_info_t *, int need_unwind_info,
                        void *core);
void _UCD_put_unwind_info(unw_addr_space_t, unw_proc_info_t *, void *core);
int _UCD_get_dyn_info_list_addr(unw_addr_space_t, unw_word_t *address, void *core);
int _UCD_access_mem(unw_addr_space_t, unw_word_t address, unw_word_t *value, int write, void *core);
int _UCD_access_reg(unw_addr_space_t, unw_regnum_t, unw_word_t *value, int write, void *core);
/* Gives -UNW_EINVAL, as libunwind's does. */
int _UCD_access_fpreg(unw_addr_space_t, unw_regnum_t, unw_fpreg_t *value, int write, void *core);
int _UCD_resume(unw_addr_space_t, unw_cursor_t *, void *core);
int _UCD_get_proc_name(unw_addr_space_t, unw_word_t ip, char *name, size_t size, unw_word_t *offset,
                       void *core);
int _UCD_get_elf_filename(unw_addr_space_t, unw_word_t ip, char *path, size_t size,
                          unw_word_t *offset, void *core);

#ifdef __cplusplus
}
#endif

#endif
