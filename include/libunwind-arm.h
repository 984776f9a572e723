/* The 32-bit Arm part of libunwind.h. */
#ifndef LIBUNWIND_ARM_H
#define LIBUNWIND_ARM_H

#include <inttypes.h>
#include <ucontext.h>

#define UNW_TARGET arm
#define UNW_TARGET_ARM 1
#define UNW_TDEP_CURSOR_LEN 4096
#define UNW_TDEP_NUM_EH_REGS 2
#define UNW_WORD_MAX UINT32_MAX
#define _U_TDEP_QP_TRUE 0

typedef uint32_t unw_word_t;
typedef int32_t unw_sword_t;
typedef long double unw_tdep_fpreg_t;
/* Not a ucontext_t: in a signal handler, pass the address of its uc_mcontext.arm_r0. */
typedef struct unw_tdep_context { unsigned long regs[16]; } unw_tdep_context_t;

/* Cursors give the general registers and the instruction pointer. */
typedef enum {
    UNW_ARM_R0 = 0, UNW_ARM_R1, UNW_ARM_R2, UNW_ARM_R3, UNW_ARM_R4, UNW_ARM_R5, UNW_ARM_R6,
    UNW_ARM_R7, UNW_ARM_R8, UNW_ARM_R9, UNW_ARM_R10, UNW_ARM_R11, UNW_ARM_R12, UNW_ARM_R13,
    UNW_ARM_R14, UNW_ARM_R15,
    UNW_ARM_S0 = 64, UNW_ARM_S1, UNW_ARM_S2, UNW_ARM_S3, UNW_ARM_S4, UNW_ARM_S5, UNW_ARM_S6,
    UNW_ARM_S7, UNW_ARM_S8, UNW_ARM_S9, UNW_ARM_S10, UNW_ARM_S11, UNW_ARM_S12, UNW_ARM_S13,
    UNW_ARM_S14, UNW_ARM_S15, UNW_ARM_S16, UNW_ARM_S17, UNW_ARM_S18, UNW_ARM_S19, UNW_ARM_S20,
    UNW_ARM_S21, UNW_ARM_S22, UNW_ARM_S23, UNW_ARM_S24, UNW_ARM_S25, UNW_ARM_S26, UNW_ARM_S27,
    UNW_ARM_S28, UNW_ARM_S29, UNW_ARM_S30, UNW_ARM_S31,
    UNW_ARM_D0 = 256, UNW_ARM_D1, UNW_ARM_D2, UNW_ARM_D3, UNW_ARM_D4, UNW_ARM_D5, UNW_ARM_D6,
    UNW_ARM_D7, UNW_ARM_D8, UNW_ARM_D9, UNW_ARM_D10, UNW_ARM_D11, UNW_ARM_D12, UNW_ARM_D13,
    UNW_ARM_D14, UNW_ARM_D15, UNW_ARM_D16, UNW_ARM_D17, UNW_ARM_D18, UNW_ARM_D19, UNW_ARM_D20,
    UNW_ARM_D21, UNW_ARM_D22, UNW_ARM_D23, UNW_ARM_D24, UNW_ARM_D25, UNW_ARM_D26, UNW_ARM_D27,
    UNW_ARM_D28, UNW_ARM_D29, UNW_ARM_D30, UNW_ARM_D31,
    UNW_ARM_CFA = 288,

    UNW_TDEP_IP = UNW_ARM_R15,
    UNW_TDEP_SP = UNW_ARM_R13,
    UNW_TDEP_EH = UNW_ARM_R0,
    UNW_TDEP_LAST_REG = UNW_ARM_D31
} arm_regnum_t;

#include "libunwind-common.h"

#endif
