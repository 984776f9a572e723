/* Takes the place of the runtime's StgRun. Like that of GHC's development tree, it aligns its frame
 * to 64 bytes, so that the distance to its return address varies. */
    .text
    .globl StgRun, StgRunJmp, StgReturn
StgRun:
    mov %rsp, %r11
    sub $16384 + 56, %rsp
    and $-64, %rsp
    sub $8, %rsp
    lea 16384(%rsp), %rax
    mov %rbx, (%rax)
    mov %rbp, 8(%rax)
    mov %r12, 16(%rax)
    mov %r13, 24(%rax)
    mov %r14, 32(%rax)
    mov %r15, 40(%rax)
    mov %r11, 48(%rax)
    mov %rsi, %r13
    mov %rdi, %rax
StgRunJmp:
    jmp *%rax

StgReturn:
    mov %rbx, %rax
    add $16384, %rsp
    mov (%rsp), %rbx
    mov 8(%rsp), %rbp
    mov 16(%rsp), %r12
    mov 24(%rsp), %r13
    mov 32(%rsp), %r14
    mov 40(%rsp), %r15
    mov 48(%rsp), %rsp
    ret

    .section .note.GNU-stack, "", @progbits
