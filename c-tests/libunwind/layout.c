/* Prints every layout, constant and symbol of libunwind.h, to be compared between two headers. */
#include <libunwind-ptrace.h>
#include <stddef.h>
#include <stdio.h>

#define TEXT(name) #name
#define SYMBOL(name) printf("%s %s\n", #name, TEXT(name))
#define VALUE(value) printf("%s %ld\n", #value, (long)(value))
#define TYPE(type) VALUE(sizeof(type)), VALUE(_Alignof(type))
#define FIELD(name) VALUE(offsetof(__typeof__(it), name)), VALUE(sizeof it.name)

static void layouts(void)
{
    TYPE(unw_cursor_t); TYPE(unw_context_t); TYPE(unw_word_t); TYPE(unw_sword_t); TYPE(unw_fpreg_t);
    TYPE(unw_regnum_t); TYPE(unw_proc_info_t); TYPE(unw_save_loc_t); TYPE(unw_accessors_t);
    TYPE(unw_dyn_info_t); TYPE(unw_dyn_op_t); TYPE(unw_dyn_region_info_t);
    TYPE(unw_dyn_info_list_t);
    {
        unw_proc_info_t it;
        FIELD(start_ip); FIELD(end_ip); FIELD(lsda); FIELD(handler); FIELD(gp); FIELD(flags);
        FIELD(format); FIELD(unwind_info_size); FIELD(unwind_info); FIELD(extra);
    }
    {
        unw_save_loc_t it;
        FIELD(type); FIELD(u.addr); FIELD(u.regnum); FIELD(extra);
    }
    {
        unw_accessors_t it;
        FIELD(find_proc_info); FIELD(put_unwind_info); FIELD(get_dyn_info_list_addr); FIELD(access_mem);
        FIELD(access_reg); FIELD(access_fpreg); FIELD(resume); FIELD(get_proc_name);
    }
    {
        unw_dyn_info_t it;
        FIELD(next); FIELD(prev); FIELD(start_ip); FIELD(end_ip); FIELD(gp); FIELD(format);
        FIELD(load_offset); FIELD(u.pi.name_ptr); FIELD(u.pi.handler); FIELD(u.pi.flags);
        FIELD(u.pi.regions); FIELD(u.ti.name_ptr); FIELD(u.ti.segbase); FIELD(u.ti.table_len);
        FIELD(u.ti.table_data); FIELD(u.rti.name_ptr); FIELD(u.rti.segbase); FIELD(u.rti.table_len);
        FIELD(u.rti.table_data);
    }
    {
        unw_dyn_op_t it;
        FIELD(tag); FIELD(qp); FIELD(reg); FIELD(when); FIELD(val);
    }
    {
        unw_dyn_region_info_t it;
        FIELD(next); FIELD(insn_count); FIELD(op_count); FIELD(op);
    }
    {
        unw_dyn_info_list_t it;
        FIELD(version); FIELD(generation); FIELD(first);
    }
}

static void constants(void)
{
    VALUE(UNW_VERSION); VALUE(UNW_REG_IP); VALUE(UNW_REG_SP); VALUE(UNW_REG_EH);
    VALUE(UNW_REG_LAST); VALUE(UNW_NUM_EH_REGS); VALUE(UNW_INIT_SIGNAL_FRAME);
    VALUE(UNW_PI_FLAG_DEBUG_FRAME);
    VALUE(UNW_ESUCCESS); VALUE(UNW_EUNSPEC); VALUE(UNW_ENOMEM); VALUE(UNW_EBADREG);
    VALUE(UNW_EREADONLYREG); VALUE(UNW_ESTOPUNWIND); VALUE(UNW_EINVALIDIP); VALUE(UNW_EBADFRAME);
    VALUE(UNW_EINVAL); VALUE(UNW_EBADVERSION); VALUE(UNW_ENOINFO);
    VALUE(UNW_CACHE_NONE); VALUE(UNW_CACHE_GLOBAL); VALUE(UNW_CACHE_PER_THREAD);
    VALUE(UNW_SLT_NONE); VALUE(UNW_SLT_MEMORY); VALUE(UNW_SLT_REG);
    VALUE(UNW_INFO_FORMAT_DYNAMIC); VALUE(UNW_INFO_FORMAT_TABLE);
    VALUE(UNW_INFO_FORMAT_REMOTE_TABLE); VALUE(UNW_INFO_FORMAT_ARM_EXIDX);
    VALUE(UNW_INFO_FORMAT_IP_OFFSET);
    VALUE(UNW_DYN_STOP); VALUE(UNW_DYN_SAVE_REG); VALUE(UNW_DYN_SPILL_FP_REL);
    VALUE(UNW_DYN_SPILL_SP_REL); VALUE(UNW_DYN_ADD); VALUE(UNW_DYN_POP_FRAMES);
    VALUE(UNW_DYN_LABEL_STATE); VALUE(UNW_DYN_COPY_STATE); VALUE(UNW_DYN_ALIAS);
    VALUE(_U_dyn_region_info_size(3));
#ifdef __x86_64__
    VALUE(UNW_X86_64_RAX); VALUE(UNW_X86_64_RDX); VALUE(UNW_X86_64_RCX); VALUE(UNW_X86_64_RBX);
    VALUE(UNW_X86_64_RSI); VALUE(UNW_X86_64_RDI); VALUE(UNW_X86_64_RBP); VALUE(UNW_X86_64_RSP);
    VALUE(UNW_X86_64_R8); VALUE(UNW_X86_64_R9); VALUE(UNW_X86_64_R10); VALUE(UNW_X86_64_R11);
    VALUE(UNW_X86_64_R12); VALUE(UNW_X86_64_R13); VALUE(UNW_X86_64_R14); VALUE(UNW_X86_64_R15);
    VALUE(UNW_X86_64_RIP); VALUE(UNW_X86_64_CFA);
#endif
}

static void symbols(void)
{
    SYMBOL(unw_apply_reg_state); SYMBOL(unw_create_addr_space); SYMBOL(unw_destroy_addr_space);
    SYMBOL(unw_flush_cache); SYMBOL(unw_get_accessors); SYMBOL(unw_get_fpreg);
    SYMBOL(unw_get_proc_info); SYMBOL(unw_get_proc_info_by_ip); SYMBOL(unw_get_proc_name);
    SYMBOL(unw_get_reg); SYMBOL(unw_get_save_loc); SYMBOL(unw_init_local); SYMBOL(unw_init_local2);
    SYMBOL(unw_init_remote); SYMBOL(unw_is_signal_frame); SYMBOL(unw_local_addr_space);
    SYMBOL(unw_reg_states_iterate); SYMBOL(unw_regname); SYMBOL(unw_resume);
    SYMBOL(unw_set_cache_size); SYMBOL(unw_set_caching_policy); SYMBOL(unw_set_fpreg);
    SYMBOL(unw_set_reg); SYMBOL(unw_step); SYMBOL(unw_strerror); SYMBOL(unw_tdep_is_fpreg);
}

int main(void)
{
    layouts();
    constants();
    symbols();
    return 0;
}
