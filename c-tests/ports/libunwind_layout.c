/* Prints what a program takes from libunwind.h, to compare ours with the distribution's. */
#include <libunwind.h>
#include <stddef.h>
#include <stdio.h>

#define VALUE(expression) printf("%s = %ld\n", #expression, (long)(expression))
#define TYPE(type) VALUE(sizeof(type)), VALUE(_Alignof(type))
#define QUOTE(name) #name
#define SYMBOL(name) puts(QUOTE(name))

int main(void)
{
    TYPE(unw_word_t), TYPE(unw_fpreg_t), TYPE(unw_cursor_t), TYPE(unw_context_t);
    TYPE(unw_proc_info_t), TYPE(unw_save_loc_t), TYPE(unw_accessors_t), TYPE(unw_dyn_info_t);
    VALUE(offsetof(unw_proc_info_t, format)), VALUE(offsetof(unw_proc_info_t, unwind_info));
    VALUE(offsetof(unw_save_loc_t, u)), VALUE(offsetof(unw_dyn_info_t, u));
    VALUE(UNW_REG_IP), VALUE(UNW_REG_SP), VALUE(UNW_REG_EH), VALUE(UNW_REG_LAST);
    VALUE(UNW_NUM_EH_REGS);
    SYMBOL(unw_step), SYMBOL(unw_regname);
#if defined __aarch64__
    VALUE(offsetof(unw_context_t, uc_mcontext.regs)), VALUE(offsetof(unw_context_t, uc_mcontext.pc));
    VALUE(UNW_AARCH64_X29), VALUE(UNW_AARCH64_PC), VALUE(UNW_AARCH64_V8), VALUE(UNW_AARCH64_CFA);
#elif defined __i386__
    VALUE(UNW_X86_ECX), VALUE(UNW_X86_EBP), VALUE(UNW_X86_MXCSR), VALUE(UNW_X86_CFA);
#elif defined __arm__
    VALUE(UNW_ARM_R11), VALUE(UNW_ARM_S16), VALUE(UNW_ARM_D8), VALUE(UNW_ARM_CFA);
#elif defined __powerpc64__
    VALUE(UNW_PPC64_R31), VALUE(UNW_PPC64_LR), VALUE(UNW_PPC64_XER), VALUE(UNW_PPC64_V20);
#elif defined __powerpc__
    VALUE(UNW_PPC32_R31), VALUE(UNW_PPC32_LR), VALUE(UNW_PPC32_FPSCR), VALUE(UNW_PPC32_F31);
#elif defined __riscv
    VALUE(UNW_RISCV_X31), VALUE(UNW_RISCV_F31), VALUE(UNW_RISCV_PC), VALUE(UNW_RISCV_CFA);
#elif defined __s390x__
    VALUE(UNW_S390X_R15), VALUE(UNW_S390X_F15), VALUE(UNW_S390X_IP), VALUE(UNW_S390X_CFA);
#endif
    return 0;
}
