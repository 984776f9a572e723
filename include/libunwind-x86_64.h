/* The x86-64 part of libunwind.h. */
#ifndef LIBUNWIND_X86_64_H
#define LIBUNWIND_X86_64_H

#include <inttypes.h>
#include <ucontext.h>

#define UNW_TARGET x86_64
#define UNW_TARGET_X86_64 1
#define UNW_TDEP_CURSOR_LEN 127
#define UNW_TDEP_NUM_EH_REGS 2
#define UNW_WORD_MAX UINT64_MAX
#define _U_TDEP_QP_TRUE 0

typedef uint64_t unw_word_t;
typedef int64_t unw_sword_t;
typedef long double unw_tdep_fpreg_t;
typedef ucontext_t unw_tdep_context_t;

/* These two are never read or written. */
typedef struct unw_tdep_save_loc { char unused; } unw_tdep_save_loc_t;
typedef struct { char unused; } unw_tdep_proc_info_t;

/* DWARF's numbers. */
typedef enum {
    UNW_X86_64_RAX = 0, UNW_X86_64_RDX, UNW_X86_64_RCX, UNW_X86_64_RBX,
    UNW_X86_64_RSI = 4, UNW_X86_64_RDI, UNW_X86_64_RBP, UNW_X86_64_RSP,
    UNW_X86_64_R8 = 8, UNW_X86_64_R9, UNW_X86_64_R10, UNW_X86_64_R11,
    UNW_X86_64_R12 = 12, UNW_X86_64_R13, UNW_X86_64_R14, UNW_X86_64_R15,
    UNW_X86_64_RIP = 16,
    UNW_X86_64_CFA = 17, /* Reads as RSP. Neither can be written. */

    UNW_TDEP_IP = UNW_X86_64_RIP,
    UNW_TDEP_SP = UNW_X86_64_RSP,
    UNW_TDEP_BP = UNW_X86_64_RBP,
    UNW_TDEP_EH = UNW_X86_64_RAX,
    UNW_TDEP_LAST_REG = UNW_X86_64_RIP
} x86_64_regnum_t;

#include "libunwind-common.h"

#ifdef __cplusplus
extern "C" {
#endif

#define unw_tdep_setcontext UNW_ARCH_OBJ(setcontext)
#define unw_setcontext(context) unw_tdep_setcontext(context)

/* Returns once more from the call that filled `context`. With a shadow stack, that call's function
 * must be among the callers; otherwise this returns -UNW_EBADFRAME. */
int unw_tdep_setcontext(unw_tdep_context_t *context);

#ifdef __cplusplus
}
#endif

#endif
