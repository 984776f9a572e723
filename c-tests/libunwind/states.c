/* Register states, as HPCToolkit uses them: collected once, then applied in a signal handler. */
#define UNW_LOCAL_ONLY
#include <alloca.h>
#include <time.h>

#include "walk.h"

static struct interval {
    unw_word_t start, end;
    unsigned char state[1024];
} intervals[8192];
static size_t interval_count, state_size;

static int keep(UNUSED void *token, void *state, size_t size, unw_word_t start, unw_word_t end)
{
    CHECK(interval_count < COUNT(intervals) && size <= sizeof intervals->state && start < end);
    CHECK(state_size == 0 || state_size == size);
    intervals[interval_count] = (struct interval){ .start = start, .end = end };
    memcpy(intervals[interval_count++].state, state, state_size = size);
    memset(state, 0xee, size);
    return 0;
}

/* Keeps the states of the function around an instruction, and checks that they tile it. */
static int learn(unw_word_t address, int flag)
{
    unw_context_t context;
    unw_cursor_t cursor;
    unw_proc_info_t info;
    size_t first = interval_count;
    unw_getcontext(&context);
    CHECK_EQ(unw_init_local2(&cursor, &context, flag), 0);
    CHECK_EQ(unw_set_reg(&cursor, UNW_REG_IP, address), 0);
    int code = unw_reg_states_iterate(&cursor, keep, NULL);
    if (code < 0)
        return code;
    CHECK_EQ(unw_get_proc_info_by_ip(unw_local_addr_space, address, &info, NULL), 0);
    for (size_t i = first; i < interval_count; i++)
        CHECK_EQ(intervals[i].start, i == first ? info.start_ip : intervals[i - 1].end);
#ifndef __arm__ /* There procedures come from .ARM.exidx, and reach to the next one. */
    CHECK_EQ(intervals[interval_count - 1].end, info.end_ip);
#endif
    return code;
}

static void *state_at(unw_word_t address)
{
    for (size_t i = 0; i < interval_count; i++)
        if (intervals[i].start <= address && address < intervals[i].end)
            return intervals[i].state;
    return learn(address, UNW_INIT_SIGNAL_FRAME) == 0 ? state_at(address) : NULL;
}

static volatile int samples, whole_samples;

static void compare_with_steps(UNUSED void *interrupted)
{
    CURSOR_HERE;
    unw_cursor_t stepped = cursor;
    samples++;
    for (int more = 1; more;) {
        void *state = state_at(reg(&cursor, UNW_REG_IP) - !unw_is_signal_frame(&cursor));
        more = unw_step(&stepped);
        if (state)
            CHECK_EQ(unw_apply_reg_state(&cursor, state), more);
        else if (unw_is_signal_frame(&stepped)) /* Some trampolines have no table. */
            cursor = stepped;
        else
            return;
        CHECK_EQ(unw_is_signal_frame(&cursor), unw_is_signal_frame(&stepped));
        for (int number = 0; number <= UNW_REG_LAST; number++) {
            unw_word_t applied = 0, expected = 0;
            CHECK_EQ(unw_get_reg(&cursor, number, &applied), unw_get_reg(&stepped, number, &expected));
            CHECK_EQ(applied, expected);
        }
    }
    whole_samples++;
}

static int order(const void *left, const void *right)
{
    return memcmp(left, right, 8);
}

/* Realigning the stack beside an alloca makes GCC describe the frame with expressions. */
static NOINLINE void work(uint64_t *random, size_t count)
{
    _Alignas(64) volatile char aligned[64];
    uint64_t *numbers = alloca(count * sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        aligned[i % 64] = numbers[i] = next_random(random);
    qsort(numbers, count, sizeof *numbers, order);
    (void)aligned[0];
}

static void states_step_like_unw_step(void)
{
    uint64_t random = 1;
    start_sampling(compare_with_steps);
    while (samples < 500)
        work(&random, 1 + next_random(&random) % 100);
    stop_sampling();
    CHECK(whole_samples > samples / 2);
}

#ifdef __x86_64__
/* Its table says nothing about its frame, as that of glibc's __mpn_addmul_1. */
void call_beneath_blank_entry(void (*callee)(void *));
__asm__(".pushsection .text\n"
        "call_beneath_blank_entry: .cfi_startproc\n"
        "push %rbx; call *%rdi; pop %rbx; ret\n"
        ".cfi_endproc; .popsection");

static void a_blank_entry_steps_like_unw_step(void)
{
    call_beneath_blank_entry(compare_with_steps);
    CHECK_EQ(whole_samples, 1);
}
#define ON_X86_64 CASE(a_blank_entry_steps_like_unw_step),
#else
#define ON_X86_64
#endif

static void a_fresh_cursor_reaches_any_function(void)
{
    CHECK_EQ(learn((uintptr_t)CODE_OF(work), 0), 0);
    CHECK_EQ(intervals[0].start, (uintptr_t)CODE_OF(work));
    CHECK(interval_count > 2);
    CHECK_EQ(learn((uintptr_t)CODE_OF(order), UNW_INIT_SIGNAL_FRAME), 0);
    CHECK_EQ(learn(64, 0), -UNW_ENOINFO);
}

static int give_up(void *calls, UNUSED void *state, UNUSED size_t size, UNUSED unw_word_t start,
                   UNUSED unw_word_t end)
{
    ++*(int *)calls;
    return -77;
}

static void errors_end_the_cycle(void)
{
    CURSOR_HERE;
    int calls = 0;
    CHECK_EQ(unw_reg_states_iterate(&cursor, give_up, &calls), -77);
    CHECK_EQ(calls, 1);
    CHECK_EQ(unw_apply_reg_state(&cursor, intervals[0].state), -UNW_EINVAL);
}

static void damaged_states_do_no_harm(void)
{
    CURSOR_HERE;
    uint64_t random = 2;
    const void *sound = state_at(reg(&cursor, UNW_REG_IP) - 1);
    for (int round = 0; round < rounds(20000); round++) {
        unsigned char state[sizeof intervals->state];
        unw_cursor_t copy = cursor;
        memcpy(state, sound, state_size);
        for (int i = 0; i < 3; i++)
            state[next_random(&random) % 48] = next_random(&random) >> next_random(&random) % 64;
        CHECK(unw_apply_reg_state(&copy, state) <= 1);
    }
}

MAIN(ON_X86_64 CASE(states_step_like_unw_step), CASE(a_fresh_cursor_reaches_any_function),
     CASE(errors_end_the_cycle), CASE(damaged_states_do_no_harm))
