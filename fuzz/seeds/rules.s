/* The call-frame instructions and expressions that compilers seldom write. Any processor will do. */
    .text
    .globl saves
saves:
    .cfi_startproc
    .cfi_remember_state
    .skip 16
    .cfi_escape 0x0f, 9, 0x77, 8, 0x12, 0x06, 0x33, 0x1a, 0x33, 0x24, 0x22 /* def_cfa_expression */
    .cfi_escape 0x10, 6, 4, 0x31, 0x28, 0, 0 /* expression, a branch */
    .cfi_escape 0x16, 3, 5, 0x76, 16, 0x94, 4, 0x1f /* val_expression */
    .skip 16
    .cfi_restore_state
    .cfi_register 3, 5
    .cfi_val_offset 6, -16
    .cfi_same_value 4
    .cfi_escape 0x2e, 16 /* args_size */
    .skip 16
    .cfi_restore 3
    .cfi_escape 0x2d /* negate_ra_state */
    .cfi_undefined 6
    .skip 300
    .cfi_def_cfa 6, 32
    .skip 16
    .cfi_endproc

    .cfi_startproc
    .cfi_signal_frame
    .cfi_personality 0x1b, saves_here
    .cfi_lsda 0x1b, saves_here
saves_here:
    .skip 64
    .cfi_endproc
