/* The 64-bit Arm part of libunwind.h. */
#ifndef LIBUNWIND_AARCH64_H
#define LIBUNWIND_AARCH64_H

#include <inttypes.h>
#include <ucontext.h>

#define UNW_TARGET aarch64
#define UNW_TARGET_AARCH64 1
#define UNW_TDEP_CURSOR_LEN 250
#define UNW_TDEP_NUM_EH_REGS 4
#define UNW_WORD_MAX UINT64_MAX
#define _U_TDEP_QP_TRUE 0

typedef uint64_t unw_word_t;
typedef int64_t unw_sword_t;
typedef long double unw_tdep_fpreg_t;

/* The first part of a ucontext_t, so a signal handler's serves too. */
struct unw_sigcontext {
    uint64_t fault_address, regs[31], sp, pc, pstate;
    uint8_t __reserved[528] __attribute__((aligned(16)));
};
typedef struct {
    unsigned long uc_flags;
    struct ucontext *uc_link;
    stack_t uc_stack;
    sigset_t uc_sigmask;
    struct unw_sigcontext uc_mcontext;
} unw_tdep_context_t;

/* Cursors give the general and floating-point registers and the instruction pointer. */
typedef enum {
    UNW_AARCH64_X0 = 0, UNW_AARCH64_X1, UNW_AARCH64_X2, UNW_AARCH64_X3, UNW_AARCH64_X4,
    UNW_AARCH64_X5, UNW_AARCH64_X6, UNW_AARCH64_X7, UNW_AARCH64_X8, UNW_AARCH64_X9, UNW_AARCH64_X10,
    UNW_AARCH64_X11, UNW_AARCH64_X12, UNW_AARCH64_X13, UNW_AARCH64_X14, UNW_AARCH64_X15,
    UNW_AARCH64_X16, UNW_AARCH64_X17, UNW_AARCH64_X18, UNW_AARCH64_X19, UNW_AARCH64_X20,
    UNW_AARCH64_X21, UNW_AARCH64_X22, UNW_AARCH64_X23, UNW_AARCH64_X24, UNW_AARCH64_X25,
    UNW_AARCH64_X26, UNW_AARCH64_X27, UNW_AARCH64_X28, UNW_AARCH64_X29, UNW_AARCH64_X30,
    UNW_AARCH64_SP = 31, UNW_AARCH64_PC, UNW_AARCH64_PSTATE,
    UNW_AARCH64_V0 = 64, UNW_AARCH64_V1, UNW_AARCH64_V2, UNW_AARCH64_V3, UNW_AARCH64_V4,
    UNW_AARCH64_V5, UNW_AARCH64_V6, UNW_AARCH64_V7, UNW_AARCH64_V8, UNW_AARCH64_V9, UNW_AARCH64_V10,
    UNW_AARCH64_V11, UNW_AARCH64_V12, UNW_AARCH64_V13, UNW_AARCH64_V14, UNW_AARCH64_V15,
    UNW_AARCH64_V16, UNW_AARCH64_V17, UNW_AARCH64_V18, UNW_AARCH64_V19, UNW_AARCH64_V20,
    UNW_AARCH64_V21, UNW_AARCH64_V22, UNW_AARCH64_V23, UNW_AARCH64_V24, UNW_AARCH64_V25,
    UNW_AARCH64_V26, UNW_AARCH64_V27, UNW_AARCH64_V28, UNW_AARCH64_V29, UNW_AARCH64_V30,
    UNW_AARCH64_V31,
    UNW_AARCH64_FPSR = 96, UNW_AARCH64_FPCR,

    UNW_AARCH64_CFA = UNW_AARCH64_SP,
    UNW_TDEP_IP = UNW_AARCH64_X30, /* A cursor reads it as the instruction pointer. */
    UNW_TDEP_SP = UNW_AARCH64_SP,
    UNW_TDEP_EH = UNW_AARCH64_X0,
    UNW_TDEP_LAST_REG = UNW_AARCH64_FPCR
} aarch64_regnum_t;

/* Stores the registers that calls preserve, the link register, sp and pc. It is inline,
 * since libunwind exports no such function here. The other registers count as changed, so that
 * unw_resume can come back to it. */
#define unw_tdep_getcontext(context)                                                          \
    __extension__({                                                                           \
        uint64_t *unw_registers_ = (context)->uc_mcontext.regs;                               \
        register uint64_t unw_result_ __asm__("x0") = (uint64_t)unw_registers_;               \
        __asm__ __volatile__(".irp n, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30\n"   \
                             "str x\\n, [x0, #(8 * \\n)]\n"                                   \
                             ".endr\n"                                                        \
                             ".irp n, 8, 9, 10, 11, 12, 13, 14, 15\n"                         \
                             "add x1, x0, #(296 + 16 * \\n)\n"                                \
                             "str q\\n, [x1]\n"                                               \
                             ".endr\n"                                                        \
                             "mov x1, sp\n"                                                   \
                             "adr x2, 1f\n"                                                   \
                             "stp x1, x2, [x0, #248]\n"                                       \
                             "str xzr, [x0]\n"                                                \
                             "mov x0, #0\n"                                                   \
                             "1:"                                                             \
                             : "+r"(unw_result_)                                              \
                             :                                                                \
                             : "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10",   \
                               "x11", "x12", "x13", "x14", "x15", "x16", "x17", "cc",         \
                               "memory");                                                     \
        (int)unw_result_;                                                                     \
    })

#include "libunwind-common.h"

#endif
