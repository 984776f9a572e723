/* The part of libunwind.h that describes generated code and tables. Include libunwind.h instead. */
#ifndef LIBUNWIND_DYNAMIC_H
#define LIBUNWIND_DYNAMIC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Regions. libunwind follows them only on Itanium, and outwards never does. ---- */

typedef enum {
    UNW_DYN_STOP = 0, UNW_DYN_SAVE_REG, UNW_DYN_SPILL_FP_REL, UNW_DYN_SPILL_SP_REL, UNW_DYN_ADD,
    UNW_DYN_POP_FRAMES, UNW_DYN_LABEL_STATE, UNW_DYN_COPY_STATE, UNW_DYN_ALIAS
} unw_dyn_operation_t;

typedef struct unw_dyn_op {
    int8_t tag, qp;
    int16_t reg;
    int32_t when;
    unw_word_t val;
} unw_dyn_op_t;

typedef struct unw_dyn_region_info {
    struct unw_dyn_region_info *next;
    int32_t insn_count;
    uint32_t op_count;
    unw_dyn_op_t op[1];
} unw_dyn_region_info_t;

#define _U_QP_TRUE _U_TDEP_QP_TRUE
#define _U_dyn_region_info_size(count) \
    (offsetof(unw_dyn_region_info_t, op) + (count) * sizeof(unw_dyn_op_t))

static __inline__ unw_dyn_op_t _U_dyn_op(int tag, int qp, int32_t when, int reg, unw_word_t val)
{
    unw_dyn_op_t op;
    op.tag = (int8_t)tag;
    op.qp = (int8_t)qp;
    op.reg = (int16_t)reg;
    op.when = when;
    op.val = val;
    return op;
}

#define _U_DYN_SET(op, tag, qp, when, reg, val) (*(op) = _U_dyn_op(UNW_DYN_##tag, qp, when, reg, val))
#define _U_dyn_op_save_reg(op, qp, when, reg, to) _U_DYN_SET(op, SAVE_REG, qp, when, reg, to)
#define _U_dyn_op_spill_fp_rel(op, qp, when, reg, at) _U_DYN_SET(op, SPILL_FP_REL, qp, when, reg, at)
#define _U_dyn_op_spill_sp_rel(op, qp, when, reg, at) _U_DYN_SET(op, SPILL_SP_REL, qp, when, reg, at)
#define _U_dyn_op_add(op, qp, when, reg, amount) _U_DYN_SET(op, ADD, qp, when, reg, amount)
#define _U_dyn_op_pop_frames(op, qp, when, count) _U_DYN_SET(op, POP_FRAMES, qp, when, 0, count)
#define _U_dyn_op_alias(op, qp, when, address) _U_DYN_SET(op, ALIAS, qp, when, 0, address)
#define _U_dyn_op_label_state(op, label) _U_DYN_SET(op, LABEL_STATE, _U_QP_TRUE, -1, 0, label)
#define _U_dyn_op_copy_state(op, label) _U_DYN_SET(op, COPY_STATE, _U_QP_TRUE, -1, 0, label)
#define _U_dyn_op_stop(op) _U_DYN_SET(op, STOP, _U_QP_TRUE, -1, 0, 0)

/* ---- Descriptions of code ---- */

typedef enum {
    UNW_INFO_FORMAT_DYNAMIC = 0,      /* u.pi: one named procedure. */
    UNW_INFO_FORMAT_TABLE = 1,        /* u.ti: private to the library. */
    UNW_INFO_FORMAT_REMOTE_TABLE = 2, /* u.rti */
    UNW_INFO_FORMAT_ARM_EXIDX = 3,    /* u.rti: the entries of an .ARM.exidx. */
    UNW_INFO_FORMAT_IP_OFFSET = 4     /* u.rti, with functions counted from start_ip. */
} unw_dyn_info_format_t;

typedef struct unw_dyn_proc_info {
    unw_word_t name_ptr; /* A terminated string, or 0. */
    unw_word_t handler;
    uint32_t flags;
    int32_t pad0;
    unw_dyn_region_info_t *regions;
} unw_dyn_proc_info_t;

typedef struct unw_dyn_table_info {
    unw_word_t name_ptr, segbase, table_len;
    unw_word_t *table_data;
} unw_dyn_table_info_t;

/* At `table_data` in the space are sorted pairs of int32_t, `table_len` words in all: the offsets
 * from `segbase` of a function and of its FDE. */
typedef struct unw_dyn_remote_table_info {
    unw_word_t name_ptr, segbase, table_len, table_data;
} unw_dyn_remote_table_info_t;

typedef struct unw_dyn_info {
    struct unw_dyn_info *next, *prev; /* The library's own. */
    unw_word_t start_ip, end_ip;
    unw_word_t gp;
    int32_t format; /* unw_dyn_info_format_t */
    int32_t pad;
    unw_word_t load_offset; /* Not used. */
    union {
        unw_dyn_proc_info_t pi;
        unw_dyn_table_info_t ti;
        unw_dyn_remote_table_info_t rti;
    } u;
} unw_dyn_info_t;

typedef struct unw_dyn_info_list {
    uint32_t version, generation;
    unw_dyn_info_t *first;
} unw_dyn_info_list_t;

/* Makes all traces of this process cross or name the code. The tables must be complete, and `info`
 * must stay in place until it is cancelled. Neither call is async-signal-safe. */
void _U_dyn_register(unw_dyn_info_t *info);
void _U_dyn_cancel(unw_dyn_info_t *info);
/* The address of this process's unw_dyn_info_list_t, for a get_dyn_info_list_addr accessor. */
unw_word_t _U_dyn_info_list_addr(void);

#ifdef __cplusplus
}
#endif

#endif
