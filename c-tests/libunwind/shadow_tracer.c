/* Few machines have a shadow stack, so a tracer steps each case and keeps one for it, as the
 * processor and the kernel would. */
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "shadow_tracer.h"
#include "support.h"

#define TOKEN (1ul << 63)
/* Where the case is told that the shadow stack is. It never reads there. */
#define BASE 0x700000000000ul

static uint64_t shadow[4096];
static size_t depth;

static uint64_t peek(pid_t child, uint64_t address)
{
    return ptrace(PTRACE_PEEKDATA, child, address, 0);
}

static unsigned long long *by_number(struct user_regs_struct *r, int number)
{
    unsigned long long *all[] = { &r->rax, &r->rcx, &r->rdx, &r->rbx, &r->rsp, &r->rbp, &r->rsi, &r->rdi,
                                  &r->r8,  &r->r9,  &r->r10, &r->r11, &r->r12, &r->r13, &r->r14, &r->r15 };
    return all[number];
}

static uint64_t pop(void)
{
    REQUIRE(depth > 0);
    return shadow[--depth];
}

/* Runs one instruction, or enters a handler. Returns the wait status. */
static int step(pid_t child, int signal)
{
    struct user_regs_struct r;
    ptrace(PTRACE_GETREGS, child, 0, &r);
    uint64_t word = peek(child, r.rip);
    uint8_t *code = (uint8_t *)&word;
    bool reads = (word & 0xf8fffffeff) == 0xc81e0f48f3, pops = (word & 0xf8fffffeff) == 0xe8ae0f48f3;
    if (!signal && (reads || pops)) { /* rdsspq and incsspq */
        unsigned long long *operand = by_number(&r, (code[1] & 1) << 3 | (code[4] & 7));
        if (reads)
            *operand = BASE - 8 * depth;
        for (int count = pops ? *operand & 255 : 0; count; count--)
            pop();
        r.rip += 5;
        ptrace(PTRACE_SETREGS, child, 0, &r);
        return W_STOPCODE(SIGTRAP);
    }
    while (*code == 0xf2 || *code == 0xf3 || *code == 0x3e || *code == 0x67 || (*code & 0xf0) == 0x40)
        code++;
    if (!signal && (*code == 0xc3 || *code == 0xc2))
        CHECK_EQ(peek(child, r.rsp), pop());
    if (!signal && code[0] == 0x0f && code[1] == 0x05 && r.rax == SYS_rt_sigreturn)
        CHECK_EQ(pop(), TOKEN);
    int status;
    REQUIRE(ptrace(PTRACE_SINGLESTEP, child, 0, signal) == 0 && waitpid(child, &status, 0) == child);
    if (status != W_STOPCODE(SIGTRAP))
        return status;
    ptrace(PTRACE_GETREGS, child, 0, &r);
    if (signal)
        shadow[depth++] = TOKEN;
    if (signal || *code == 0xe8 || (*code == 0xff && (code[1] & 0x38) == 0x10))
        shadow[depth++] = peek(child, r.rsp);
    return status;
}

void with_shadow_stack(void (*function)(void))
{
    pid_t child = fork();
    if (!child) {
        function(); /* It fills the caches, which spares many steps. */
        REQUIRE(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
        __asm__ volatile("int3");
        function();
        _exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    while (WIFSTOPPED(status))
        status = step(child, WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status));
    CHECK_EQ(status, 0);
}
