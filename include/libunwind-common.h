/* The part of libunwind.h that all processors share. Include libunwind.h instead. */
#ifndef LIBUNWIND_COMMON_H
#define LIBUNWIND_COMMON_H

#include <stddef.h>

#include "libunwind-dynamic.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The release whose layouts these are. The functions of later ones are here too. */
#define UNW_VERSION_MAJOR 1
#define UNW_VERSION_MINOR 6
#define UNW_VERSION_EXTRA 2
#define UNW_VERSION_CODE(major, minor) ((major) << 16 | (minor))
#define UNW_VERSION UNW_VERSION_CODE(UNW_VERSION_MAJOR, UNW_VERSION_MINOR)

/* ---- Symbols. On x86-64, unw_step is _Ux86_64_step or _ULx86_64_step. ---- */

#define UNW_PASTE2(left, right) left##right
#define UNW_PASTE(left, right) UNW_PASTE2(left, right)
#define UNW_ARCH_PREFIX UNW_PASTE(UNW_PASTE(_U, UNW_TARGET), _)
#ifdef UNW_LOCAL_ONLY
#define UNW_PREFIX UNW_PASTE(UNW_PASTE(_UL, UNW_TARGET), _)
#else
#define UNW_PREFIX UNW_ARCH_PREFIX
#endif
#define UNW_OBJ(name) UNW_PASTE(UNW_PREFIX, name)
#define UNW_ARCH_OBJ(name) UNW_PASTE(UNW_ARCH_PREFIX, name)

#define unw_apply_reg_state UNW_OBJ(apply_reg_state)
#define unw_create_addr_space UNW_OBJ(create_addr_space)
#define unw_destroy_addr_space UNW_OBJ(destroy_addr_space)
#define unw_get_elf_filename UNW_OBJ(get_elf_filename)
#define unw_get_elf_filename_by_ip UNW_OBJ(get_elf_filename_by_ip)
#define unw_get_fpreg UNW_OBJ(get_fpreg)
#define unw_get_proc_info UNW_OBJ(get_proc_info)
#define unw_get_proc_info_by_ip UNW_OBJ(get_proc_info_by_ip)
#define unw_get_proc_info_in_range UNW_OBJ(get_proc_info_in_range)
#define unw_get_proc_name UNW_OBJ(get_proc_name)
#define unw_get_proc_name_by_ip UNW_OBJ(get_proc_name_by_ip)
#define unw_get_reg UNW_OBJ(get_reg)
#define unw_get_save_loc UNW_OBJ(get_save_loc)
#define unw_init_local UNW_OBJ(init_local)
#define unw_init_local2 UNW_OBJ(init_local2)
#define unw_init_remote UNW_OBJ(init_remote)
#define unw_is_plt_entry UNW_OBJ(is_plt_entry)
#define unw_is_signal_frame UNW_OBJ(is_signal_frame)
#define unw_local_addr_space UNW_OBJ(local_addr_space)
#define unw_reg_states_iterate UNW_OBJ(reg_states_iterate)
#define unw_resume UNW_OBJ(resume)
#define unw_set_cache_size UNW_OBJ(set_cache_size)
#define unw_set_caching_policy UNW_OBJ(set_caching_policy)
#define unw_set_fpreg UNW_OBJ(set_fpreg)
#define unw_set_iterate_phdr_function UNW_OBJ(set_iterate_phdr_function)
#define unw_set_reg UNW_OBJ(set_reg)
#define unw_step UNW_OBJ(step)
#define unw_flush_cache UNW_ARCH_OBJ(flush_cache)
#define unw_get_accessors UNW_ARCH_OBJ(get_accessors)
#define unw_regname UNW_ARCH_OBJ(regname)
#define unw_strerror UNW_ARCH_OBJ(strerror)
#define unw_tdep_is_fpreg UNW_ARCH_OBJ(is_fpreg)
#define unw_is_fpreg(number) unw_tdep_is_fpreg(number)
#define unw_getcontext(context) unw_tdep_getcontext(context)

/* ---- Errors ---- */

typedef enum {
    UNW_ESUCCESS = 0,
    UNW_EUNSPEC = 1,      /* Memory of this process cannot be read. */
    UNW_ENOMEM = 2,       /* A name was cut short. */
    UNW_EBADREG = 3,      /* There is no such register, or its value is lost. */
    UNW_EREADONLYREG = 4, /* The register cannot be written. */
    UNW_ESTOPUNWIND = 5,  /* For an accessor that wants a walk to end. */
    UNW_EINVALIDIP = 6,   /* For an accessor that rejects an address. */
    UNW_EBADFRAME = 7,    /* The frames go round in a circle, or a table is damaged. */
    UNW_EINVAL = 8,       /* An argument is wrong, or a traced process cannot be read. */
    UNW_EBADVERSION = 9,  /* A table is of an unknown version. */
    UNW_ENOINFO = 10      /* No table or symbol covers the address. */
} unw_error_t;

/* Describes a code of either sign. The text lasts for good. */
const char *unw_strerror(int code);

/* ---- Cursors ---- */

typedef unw_tdep_context_t unw_context_t;
typedef struct unw_addr_space *unw_addr_space_t;

/* A place in a walk. It holds no resource, and a copy goes on from the same frame. */
typedef struct unw_cursor {
    unw_word_t opaque[UNW_TDEP_CURSOR_LEN];
} unw_cursor_t;

typedef enum { UNW_INIT_SIGNAL_FRAME = 1 } unw_init_local2_flags_t;

#ifndef unw_tdep_getcontext
#define unw_tdep_getcontext UNW_ARCH_OBJ(getcontext)
/* Stores the caller's general registers, but not the signal mask. x86-64 adds the floating-point modes,
 * and RISC-V and s390x the floating-point registers that calls preserve. */
int unw_tdep_getcontext(unw_context_t *context);
#endif

/* Starts at the function that called unw_getcontext. That function must not return, and the
 * context must stay in place, while the cursor is in use. */
int unw_init_local(unw_cursor_t *cursor, unw_context_t *context);
/* The same if `flag` is 0. With UNW_INIT_SIGNAL_FRAME, the context is a signal handler's. */
int unw_init_local2(unw_cursor_t *cursor, unw_context_t *context, int flag);
/* Starts at the innermost frame that the accessors of `space` show. They all get `argument`. */
int unw_init_remote(unw_cursor_t *cursor, unw_addr_space_t space, void *argument);

/* Moves to the caller and returns 1. Returns 0 if there is none, or no way to find it. After the
 * outermost frame, UNW_REG_IP reads as 0. */
int unw_step(unw_cursor_t *cursor);
/* After a step: 1 if a signal interrupted this frame, else 0. After unw_get_proc_info: 1 if this
 * frame is the trampoline to which a handler returns. */
int unw_is_signal_frame(unw_cursor_t *cursor);
/* 1 if the frame is at the start of a lazy PLT entry, else 0. */
int unw_is_plt_entry(unw_cursor_t *cursor);
/* Abandons the inner frames and goes on in this one. In this process it returns only an error; if
 * a signal handler is among the abandoned frames, the signal mask from before it comes back. */
int unw_resume(unw_cursor_t *cursor);

/* Stores up to `size` return addresses, innermost first, and returns how many. */
int unw_backtrace(void **buffer, int size);
/* The same from a context, or NULL for the caller's. `flag` is as for unw_init_local2. */
int unw_backtrace2(void **buffer, int size, unw_context_t *context, int flag);

/* ---- Registers ---- */

typedef int unw_regnum_t;
typedef unw_tdep_fpreg_t unw_fpreg_t;

typedef enum {
    UNW_REG_IP = UNW_TDEP_IP,
    UNW_REG_SP = UNW_TDEP_SP,
    UNW_REG_EH = UNW_TDEP_EH, /* The first of those that carry an exception to a landing pad. */
    UNW_REG_LAST = UNW_TDEP_LAST_REG
} unw_frame_regnum_t;
#define UNW_NUM_EH_REGS UNW_TDEP_NUM_EH_REGS

typedef enum unw_save_loc_type { UNW_SLT_NONE, UNW_SLT_MEMORY, UNW_SLT_REG } unw_save_loc_type_t;

typedef struct unw_save_loc {
    unw_save_loc_type_t type;
    union {
        unw_word_t addr;     /* UNW_SLT_MEMORY */
        unw_regnum_t regnum; /* UNW_SLT_REG: a register of the innermost frame */
    } u;
#if defined __x86_64__ || defined __riscv || defined __s390x__
    unw_tdep_save_loc_t extra;
#endif
} unw_save_loc_t;

/* In an outer frame, only the registers that calls preserve mean anything. */
int unw_get_reg(unw_cursor_t *cursor, unw_regnum_t number, unw_word_t *value);
/* Also writes the place where the register is kept, except for the UNW_REG_EH registers. */
int unw_set_reg(unw_cursor_t *cursor, unw_regnum_t number, unw_word_t value);
/* Likewise for floating-point registers, of which x86-64 and 32-bit Arm have none here. One that is
 * narrower than the value, or of which only a part was saved, fills its first bytes. */
int unw_get_fpreg(unw_cursor_t *cursor, unw_regnum_t number, unw_fpreg_t *value);
int unw_set_fpreg(unw_cursor_t *cursor, unw_regnum_t number, unw_fpreg_t value);
/* Says where the frame's value of a register is kept. */
int unw_get_save_loc(unw_cursor_t *cursor, unw_regnum_t number, unw_save_loc_t *location);
int unw_tdep_is_fpreg(unw_regnum_t number);
/* "???" for an unknown number. */
const char *unw_regname(unw_regnum_t number);

/* ---- Procedures ---- */

#define UNW_PI_FLAG_FIRST_TDEP_BIT 16
#define UNW_PI_FLAG_DEBUG_FRAME 32

typedef struct unw_proc_info {
    unw_word_t start_ip;
    unw_word_t end_ip;  /* Just past the last instruction. */
    unw_word_t lsda;    /* The table of landing pads, or 0. */
    unw_word_t handler; /* The personality routine, or 0. */
    unw_word_t gp;
    unw_word_t flags;
    int format; /* unw_dyn_info_format_t */
    /* A find_proc_info accessor passes on what a search put in these two and in `gp`. */
    int unwind_info_size;
    void *unwind_info;
#if defined __x86_64__ || defined __riscv || defined __s390x__
    unw_tdep_proc_info_t extra;
#endif
} unw_proc_info_t;

int unw_get_proc_info(unw_cursor_t *cursor, unw_proc_info_t *info);
int unw_get_proc_info_by_ip(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
                            void *argument);
/* For a find_proc_info accessor: searches the .eh_frame_hdr at `header` in the space, which
 * describes the code from `start` up to `end`. */
int unw_get_proc_info_in_range(unw_word_t start, unw_word_t end, unw_word_t header,
                               unw_word_t header_size, unw_word_t exidx, unw_word_t exidx_size,
                               unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
                               int need_unwind_info, void *argument);

/* Stores the function's symbol, not demangled, and the offset in it. `offset` may be NULL. A name
 * that does not fit is cut and terminated, and gives -UNW_ENOMEM. With -UNW_ENOINFO the name is
 * empty and the offset 0. */
int unw_get_proc_name(unw_cursor_t *cursor, char *name, size_t size, unw_word_t *offset);
int unw_get_proc_name_by_ip(unw_addr_space_t space, unw_word_t ip, char *name, size_t size,
                            unw_word_t *offset, void *argument);
/* Likewise, the path of the module's file and the offset in that. */
int unw_get_elf_filename(unw_cursor_t *cursor, char *path, size_t size, unw_word_t *offset);
int unw_get_elf_filename_by_ip(unw_addr_space_t space, unw_word_t ip, char *path, size_t size,
                               unw_word_t *offset, void *argument);

/* ---- Register states ---- */

/* Gets the way out of the code from `start` up to `end`. The state's bytes may be copied and kept
 * for the life of the process; all states have the same size. A negative result ends the calls. */
typedef int (*unw_reg_states_callback)(void *token, void *state, size_t size, unw_word_t start,
                                       unw_word_t end);

/* Calls back for each interval of the frame's function, and returns the last result. */
int unw_reg_states_iterate(unw_cursor_t *cursor, unw_reg_states_callback callback, void *token);
/* Like unw_step, with the same results, but by the given state. */
int unw_apply_reg_state(unw_cursor_t *cursor, void *state);

/* ---- Address spaces ---- */

/* The last parameter of each is the argument of unw_init_remote. Where there is an `int write`,
 * 0 asks for a read. */
typedef struct unw_accessors {
    int (*find_proc_info)(unw_addr_space_t, unw_word_t ip, unw_proc_info_t *, int need_unwind_info,
                          void *);
    /* Never called, since no description owns anything. */
    void (*put_unwind_info)(unw_addr_space_t, unw_proc_info_t *, void *);
    int (*get_dyn_info_list_addr)(unw_addr_space_t, unw_word_t *address, void *);
    int (*access_mem)(unw_addr_space_t, unw_word_t address, unw_word_t *value, int write, void *);
    int (*access_reg)(unw_addr_space_t, unw_regnum_t, unw_word_t *value, int write, void *);
    int (*access_fpreg)(unw_addr_space_t, unw_regnum_t, unw_fpreg_t *value, int write, void *);
    int (*resume)(unw_addr_space_t, unw_cursor_t *, void *);
    int (*get_proc_name)(unw_addr_space_t, unw_word_t ip, char *name, size_t size,
                         unw_word_t *offset, void *);
} unw_accessors_t;

typedef enum { UNW_CACHE_NONE, UNW_CACHE_GLOBAL, UNW_CACHE_PER_THREAD } unw_caching_policy_t;

struct dl_phdr_info;
typedef int (*unw_iterate_phdr_callback_t)(struct dl_phdr_info *, size_t, void *);
typedef int (*unw_iterate_phdr_func_t)(unw_iterate_phdr_callback_t, void *);

/* This process. Its accessors take a context as their argument. */
extern unw_addr_space_t unw_local_addr_space;

/* Copies the table. `byte_order` is 0 or the host's. Returns NULL on failure. */
unw_addr_space_t unw_create_addr_space(unw_accessors_t *accessors, int byte_order);
void unw_destroy_addr_space(unw_addr_space_t space);
/* The space's own table, which may be changed while no cursor uses it. */
unw_accessors_t *unw_get_accessors(unw_addr_space_t space);
/* Unless the policy is UNW_CACHE_NONE, as it is at first, the answers of a client's
 * find_proc_info are kept until unw_flush_cache. This process and _UPT_accessors need neither. */
int unw_set_caching_policy(unw_addr_space_t space, unw_caching_policy_t policy);
void unw_flush_cache(unw_addr_space_t space, unw_word_t start, unw_word_t end);
/* The cache sizes itself. `flag` must be 0. */
int unw_set_cache_size(unw_addr_space_t space, size_t size, int flag);
/* Gives a function like dl_iterate_phdr, to be asked about code that the loader does not know. */
void unw_set_iterate_phdr_function(unw_addr_space_t space, unw_iterate_phdr_func_t function);

#ifdef __cplusplus
}
#endif

#endif
