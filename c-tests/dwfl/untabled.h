/* A frame that libdw cannot get past, since it has neither a table nor a frame pointer. A walk that
 * finds its caller is therefore ours. x86-64. */
#ifdef __cplusplus
extern "C"
#endif
void untabled(void (*function)(void));

__asm__(".pushsection .text\n"
        ".globl untabled\n"
        ".type untabled, @function\n"
        "untabled:\n"
        "    push %rbp\n"
        "    xor %ebp, %ebp\n"
        "    sub $32, %rsp\n"
        "    call *%rdi\n"
        "    add $32, %rsp\n"
        "    pop %rbp\n"
        "    ret\n"
        ".size untabled, . - untabled\n"
        ".popsection");
