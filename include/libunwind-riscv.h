/* The 64-bit RISC-V part of libunwind.h. */
#ifndef LIBUNWIND_RISCV_H
#define LIBUNWIND_RISCV_H

#include <inttypes.h>
#include <ucontext.h>

#define UNW_TARGET riscv
#define UNW_TARGET_RISCV 1
#define UNW_TDEP_CURSOR_LEN 4096
#define UNW_TDEP_NUM_EH_REGS 4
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
    UNW_RISCV_X0 = 0, UNW_RISCV_X1, UNW_RISCV_X2, UNW_RISCV_X3, UNW_RISCV_X4, UNW_RISCV_X5,
    UNW_RISCV_X6, UNW_RISCV_X7, UNW_RISCV_X8, UNW_RISCV_X9, UNW_RISCV_X10, UNW_RISCV_X11,
    UNW_RISCV_X12, UNW_RISCV_X13, UNW_RISCV_X14, UNW_RISCV_X15, UNW_RISCV_X16, UNW_RISCV_X17,
    UNW_RISCV_X18, UNW_RISCV_X19, UNW_RISCV_X20, UNW_RISCV_X21, UNW_RISCV_X22, UNW_RISCV_X23,
    UNW_RISCV_X24, UNW_RISCV_X25, UNW_RISCV_X26, UNW_RISCV_X27, UNW_RISCV_X28, UNW_RISCV_X29,
    UNW_RISCV_X30, UNW_RISCV_X31,
    UNW_RISCV_F0 = 32, UNW_RISCV_F1, UNW_RISCV_F2, UNW_RISCV_F3, UNW_RISCV_F4, UNW_RISCV_F5,
    UNW_RISCV_F6, UNW_RISCV_F7, UNW_RISCV_F8, UNW_RISCV_F9, UNW_RISCV_F10, UNW_RISCV_F11,
    UNW_RISCV_F12, UNW_RISCV_F13, UNW_RISCV_F14, UNW_RISCV_F15, UNW_RISCV_F16, UNW_RISCV_F17,
    UNW_RISCV_F18, UNW_RISCV_F19, UNW_RISCV_F20, UNW_RISCV_F21, UNW_RISCV_F22, UNW_RISCV_F23,
    UNW_RISCV_F24, UNW_RISCV_F25, UNW_RISCV_F26, UNW_RISCV_F27, UNW_RISCV_F28, UNW_RISCV_F29,
    UNW_RISCV_F30, UNW_RISCV_F31,
    UNW_RISCV_PC = 64,

    UNW_RISCV_CFA = UNW_RISCV_X2,
    UNW_TDEP_IP = UNW_RISCV_PC,
    UNW_TDEP_SP = UNW_RISCV_X2,
    UNW_TDEP_EH = UNW_RISCV_X10,
    UNW_TDEP_LAST_REG = UNW_RISCV_PC
} riscv_regnum_t;

#include "libunwind-common.h"

#endif
