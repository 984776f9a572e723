/* The IBM Z part of libunwind.h. */
#ifndef LIBUNWIND_S390X_H
#define LIBUNWIND_S390X_H

#include <inttypes.h>
#include <ucontext.h>

#define UNW_TARGET s390x
#define UNW_TARGET_S390X 1
#define UNW_TDEP_CURSOR_LEN 384
#define UNW_TDEP_NUM_EH_REGS 2
#define UNW_WORD_MAX UINT64_MAX
#define _U_TDEP_QP_TRUE 0

typedef uint64_t unw_word_t;
typedef int64_t unw_sword_t;
typedef double unw_tdep_fpreg_t;
typedef ucontext_t unw_tdep_context_t;

/* These two are never read or written. */
typedef struct unw_tdep_save_loc { char unused; } unw_tdep_save_loc_t;
typedef struct { char unused; } unw_tdep_proc_info_t;

/* Cursors give the general and floating-point registers and the instruction pointer. */
typedef enum {
    UNW_S390X_R0 = 0, UNW_S390X_R1, UNW_S390X_R2, UNW_S390X_R3, UNW_S390X_R4, UNW_S390X_R5,
    UNW_S390X_R6, UNW_S390X_R7, UNW_S390X_R8, UNW_S390X_R9, UNW_S390X_R10, UNW_S390X_R11,
    UNW_S390X_R12, UNW_S390X_R13, UNW_S390X_R14, UNW_S390X_R15,
    UNW_S390X_F0 = 16, UNW_S390X_F1, UNW_S390X_F2, UNW_S390X_F3, UNW_S390X_F4, UNW_S390X_F5,
    UNW_S390X_F6, UNW_S390X_F7, UNW_S390X_F8, UNW_S390X_F9, UNW_S390X_F10, UNW_S390X_F11,
    UNW_S390X_F12, UNW_S390X_F13, UNW_S390X_F14, UNW_S390X_F15,
    UNW_S390X_IP = 32,
    UNW_S390X_CFA = 33, /* Reads as R15. Neither can be written. */

    UNW_TDEP_IP = UNW_S390X_IP,
    UNW_TDEP_SP = UNW_S390X_R15,
    UNW_TDEP_EH = UNW_S390X_R0,
    UNW_TDEP_LAST_REG = UNW_S390X_IP
} s390x_regnum_t;

#include "libunwind-common.h"

#endif
