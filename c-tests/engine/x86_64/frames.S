/* Frames that no compiler would make. damage.c and switch.c declare them. */

.macro function name
    .globl \name
    .type \name, @function
\name:
.endm

.macro end name
    .size \name, . - \name
.endm

    .text

/* ---- (callback, value): each puts the value where it does harm, and later takes it away ---- */

function damage_frame_pointer
    .cfi_startproc
    push %rbp
    .cfi_def_cfa %rbp, 16
    .cfi_offset %rbp, -16
    mov %rsi, %rbp
    call *%rdi
    pop %rbp
    ret
    .cfi_endproc
end damage_frame_pointer

function damage_frame_pointer_without_table
    push %rbp
    xchg %rsi, %rbp
    call *%rdi
    pop %rbp
    ret
end damage_frame_pointer_without_table

function damage_return_address
    .cfi_startproc
    xchg %rsi, (%rsp)
    push %rsi
    .cfi_def_cfa_offset 16
    call *%rdi
    pop %rsi
    mov %rsi, (%rsp)
    ret
    .cfi_endproc
end damage_return_address

function damage_expression
    .cfi_startproc
    push %rbx
    /* The frame address is read from where rbx points: DW_OP_breg3 0, DW_OP_deref. */
    .cfi_escape 0x0f, 3, 0x73, 0, 0x06
    mov %rsi, %rbx
    call *%rdi
    pop %rbx
    ret
    .cfi_endproc
end damage_expression

/* There is no stack to call on, so this raises SIGILL; the handler skips the instruction. */
function damage_stack_pointer
    .cfi_startproc
    xchg %rsi, %rsp
    ud2
    xchg %rsi, %rsp
    ret
    .cfi_endproc
end damage_stack_pointer

/* ---- Relays with sound but unusual rules ---- */

/* r12 is said to be saved at address 8, which nobody can read and no caller needs. */
function relay_with_unreadable_slot
    .cfi_startproc
    mov %rdi, %rax
    mov (%rsp), %rdi
    push %rax
    .cfi_def_cfa_offset 16
    .cfi_escape 0x10, 12, 1, 0x38
    call *%rax
    pop %rax
    ret
    .cfi_endproc
end relay_with_unreadable_slot

/* The frame is found through r13 and the return address is in r14. Between this frame and the
 * callback, another one moves them: r13 to the stack, r14 to r15. */
function relay_through_registers
    .cfi_startproc
    push %r13
    push %r14
    lea 24(%rsp), %r13
    .cfi_def_cfa %r13, 0
    .cfi_offset %r13, -16
    .cfi_offset %r14, -24
    mov -8(%r13), %r14
    .cfi_register %rip, %r14
    movq $0, -8(%r13)
    and $-128, %rsp
    call move_registers
    mov %r14, -8(%r13)
    lea -24(%r13), %rsp
    pop %r14
    pop %r13
    ret
    .cfi_endproc
end relay_through_registers

function move_registers
    .cfi_startproc
    push %r13
    push %r15
    push %rax
    .cfi_def_cfa_offset 32
    .cfi_offset %r13, -16
    .cfi_offset %r15, -24
    mov %r14, %r15
    .cfi_register %r14, %r15
    xor %r13d, %r13d
    xor %r14d, %r14d
    mov %rdi, %rax
    mov %r15, %rdi
    call *%rax
    mov %r15, %r14
    pop %rax
    pop %r15
    pop %r13
    ret
    .cfi_endproc
end move_registers

/* The call comes after an early return, so its rule is a remembered state. */
function relay_after_early_return
    .cfi_startproc
    sub $40, %rsp
    .cfi_def_cfa_offset 48
    test %rdi, %rdi
    jnz 1f
    .cfi_remember_state
    add $40, %rsp
    .cfi_def_cfa_offset 8
    ret
    .cfi_restore_state
1:  mov %rdi, %rax
    mov 40(%rsp), %rdi
    call *%rax
    add $40, %rsp
    ret
    .cfi_endproc
end relay_after_early_return

/* ---- A coroutine library's switch, with no tables ---- */

/* (void **save_sp, void *new_sp) */
function switch_stack
    .irp register, rbp, rbx, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop %\register
    .endr
    ret
end switch_stack

/* Calls the function in rbx, which never returns. */
function start_coroutine
    call *%rbx
    ud2
end start_coroutine

    .section .note.GNU-stack, "", @progbits
