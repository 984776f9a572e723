/* Accessors for a thread that the caller has stopped with ptrace:
 *
 *     unw_addr_space_t space = unw_create_addr_space(&_UPT_accessors, 0);
 *     void *thread = _UPT_create(id);
 *     unw_init_remote(&cursor, space, thread);    at each stop
 *
 * A handle belongs to one thread at a time. It follows the process's mappings by itself. */
#ifndef LIBUNWIND_PTRACE_H
#define LIBUNWIND_PTRACE_H

#include "libunwind.h"

#ifdef __cplusplus
extern "C" {
#endif

extern unw_accessors_t _UPT_accessors;

/* Returns NULL if memory is exhausted. Neither call touches the thread. */
void *_UPT_create(pid_t id);
void _UPT_destroy(void *thread);

int _UPT_find_proc_info(unw_addr_space_t, unw_word_t ip, unw_proc_info_t *, int need_unwind_info,
                        void *thread);
void _UPT_put_unwind_info(unw_addr_space_t, unw_proc_info_t *, void *thread);
int _UPT_get_dyn_info_list_addr(unw_addr_space_t, unw_word_t *address, void *thread);
int _UPT_access_mem(unw_addr_space_t, unw_word_t address, unw_word_t *value, int write, void *thread);
int _UPT_access_reg(unw_addr_space_t, unw_regnum_t, unw_word_t *value, int write, void *thread);
int _UPT_access_fpreg(unw_addr_space_t, unw_regnum_t, unw_fpreg_t *value, int write, void *thread);
int _UPT_resume(unw_addr_space_t, unw_cursor_t *, void *thread);
int _UPT_get_proc_name(unw_addr_space_t, unw_word_t ip, char *name, size_t size, unw_word_t *offset,
                       void *thread);
int _UPT_get_elf_filename(unw_addr_space_t, unw_word_t ip, char *path, size_t size,
                          unw_word_t *offset, void *thread);
/* The bits of a return address that hold its signature. */
unw_word_t _UPT_ptrauth_insn_mask(unw_addr_space_t, void *thread);

#ifdef __cplusplus
}
#endif

#endif
