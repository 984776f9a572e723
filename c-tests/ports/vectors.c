/* Frames whose size depends on the length of scalable vectors. */
#include <outwards.h>
#include <sys/prctl.h>

#include "support.h"

int backtrace(void **frames, int size);

/* Calls `function` from a frame with three vectors. Neither CFA has a frame pointer to go by. */
void with_vectors(void (*function)(void));
#ifdef __aarch64__
__asm__(".text\n"
        ".arch armv8.2-a+sve\n"
        ".type with_vectors, %function\n"
        "with_vectors:\n"
        ".cfi_startproc\n"
        ".cfi_b_key_frame\n"
        "stp x29, x30, [sp, #-16]!\n"
        ".cfi_def_cfa_offset 16\n"
        ".cfi_offset x29, -16\n"
        ".cfi_offset x30, -8\n"
        "addvl sp, sp, #-3\n"
        /* sp + 16 + 24 * VG */
        ".cfi_escape 0x0f, 9, 0x8f, 16, 0x08, 24, 0x92, 46, 0, 0x1e, 0x22\n"
        "mov x29, #0\n"
        "blr x0\n"
        "addvl sp, sp, #3\n"
        "ldp x29, x30, [sp], #16\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size with_vectors, . - with_vectors\n");
#else
__asm__(".text\n"
        ".type with_vectors, %function\n"
        "with_vectors:\n"
        ".cfi_startproc\n"
        "addi sp, sp, -16\n"
        ".cfi_def_cfa_offset 16\n"
        "sd ra, 8(sp)\n"
        ".cfi_offset ra, -8\n"
        "csrr t0, 0xc22\n"
        ".rept 3; sub sp, sp, t0; .endr\n"
        /* sp + 16 + 3 * vlenb */
        ".cfi_escape 0x0f, 9, 0x72, 16, 0x33, 0x92, 0xa2, 0x38, 0, 0x1e, 0x22\n"
        "jalr a0\n"
        "csrr t0, 0xc22\n"
        ".rept 3; add sp, sp, t0; .endr\n"
        "ld ra, 8(sp)\n"
        "addi sp, sp, 16\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size with_vectors, . - with_vectors\n");
#endif

static void check_frames(const outwards_frame *frames, size_t count)
{
    void *addresses[32];
    for (size_t i = 0; i < count; i++)
        addresses[i] = (void *)(uintptr_t)frames[i].address;
    CHECK(find_chain(addresses, count) > 0);
}

static void trace(void)
{
    void *frames[32];
    CHECK(find_chain(frames, backtrace(frames, COUNT(frames))) > 0);

    outwards_cursor cursor;
    outwards_frame frame;
    int count = 0;
    CHECK_EQ(outwards_cursor_init(&cursor, NULL), 0);
    while (count < 32 && outwards_cursor_next(&cursor, &frame) == 0) {
        frames[count++] = (void *)(uintptr_t)frame.address;
        CHECK(count > 4 || outwards_cursor_source(&cursor) != OUTWARDS_SOURCE_INSTRUCTIONS);
    }
    CHECK(find_chain(frames, count) > 0);
}

static void in_this_process(void)
{
    with_vectors(trace);
#ifdef __aarch64__
    /* The rule is cached by now, and must not have the old length in it. */
    for (int length = 16; length <= 64; length *= 2) {
        REQUIRE(prctl(PR_SVE_SET_VL, length) >= 0);
        with_vectors(trace);
    }
#endif
}

static void trace_context(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
#ifdef __aarch64__
    /* As after streaming mode, the handler's length is not the interrupted code's. */
    int length = prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK;
    REQUIRE(prctl(PR_SVE_SET_VL, length == 16 ? 32 : 16) >= 0);
#endif
    outwards_frame frames[32];
    size_t count;
    outwards_trace_context(context, NULL, frames, COUNT(frames), &count);
    check_frames(frames, count);
    trace();
    _exit(0);
}

static void raise_signal(void)
{
    raise(SIGUSR1);
}

static void in_a_handler(void)
{
    on_signal(SIGUSR1, trace_context);
    with_vectors(raise_signal);
}

MAIN(CASE(in_this_process), CASE(in_a_handler))
