/* One frame is damaged or odd. The frames up to it are true, and the walk ends. */
#include "tracer.h"

#include <errno.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { PAGE = 4096 };

typedef void damage_function(void (*callback)(void), void *value);
damage_function damage_frame_pointer, damage_frame_pointer_without_table, damage_return_address,
    damage_expression, damage_stack_pointer;
relay_function relay_with_unreadable_slot, relay_through_registers, relay_after_early_return;

static void check_reaches(void *address)
{
    struct trace trace;
    errno = ENOTTY;
    TAKE_TRACE(&trace);
    CHECK_EQ(errno, ENOTTY);
    CHECK_TRACE(&trace, frame_in(&trace, address) > 0);
    CHECK_TRACE(&trace, trace.count < 32);
}

static void *damaged_call;

static void trace_beneath_damage(void)
{
    damaged_call = RETURN_ADDRESS();
    check_reaches(damaged_call);
}

static void apply(damage_function *damage)
{
    char *page = map_guarded(PAGE);
    char *beyond_file = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, memfd_create("empty", 0), 0);
    REQUIRE(beyond_file != MAP_FAILED);
    const uintptr_t values[] = {
        0, 1, 128, (uintptr_t)1 << 45, (uintptr_t)1 << 47, 0xdeadbeefdeadbee0, -16, -1,
        (uintptr_t)page - 4, (uintptr_t)page + PAGE - 12, (uintptr_t)page + PAGE - 4,
        (uintptr_t)page + 2 * PAGE, (uintptr_t)beyond_file + 32,
    };
    for (size_t i = 0; i < 2 * COUNT(values); i++) {
        say("value %#zx", values[i / 2]);
        damage(trace_beneath_damage, (void *)values[i / 2]);
    }
}

static void frame_pointer(void)
{
    apply(damage_frame_pointer);
}

static void frame_pointer_without_table(void)
{
    apply(damage_frame_pointer_without_table);
}

static void return_address(void)
{
    apply(damage_return_address);
}

static void expression(void)
{
    apply(damage_expression);
}

static void trace_and_skip(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
    check_reaches(context_ip(context));
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

static void stack_pointer(void)
{
    use_signal_stack(64 << 10);
    on_signal(SIGILL, trace_and_skip);
    apply(damage_stack_pointer);
}

static void frame_pointers_in_a_ring(void)
{
    damage_frame_pointer(trace_beneath_damage, NULL);
    for (int length = 1; length <= 3; length++) {
        void *records[3][2];
        for (int i = 0; i < length; i++) {
            records[i][0] = records[(i + 1) % length];
            records[i][1] = damaged_call;
        }
        damage_frame_pointer(trace_beneath_damage, records);
    }
}

/* The signal frame says that it interrupted its own return. */
static void trace_looped_signal_frame(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
    mcontext_t *registers = &((ucontext_t *)context)->uc_mcontext, true_ones = *registers;
    registers->gregs[REG_RIP] = (greg_t)RETURN_ADDRESS();
    registers->gregs[REG_RSP] = (greg_t)context;
    check_reaches(RETURN_ADDRESS());
    *registers = true_ones;
}

static void signal_frame_in_a_ring(void)
{
    on_signal(SIGUSR1, trace_looped_signal_frame);
    raise(SIGUSR1);
}

static void page_that_was_readable(void)
{
    char *page = map_guarded(PAGE);
    damage_frame_pointer(trace_beneath_damage, page);
    REQUIRE(mprotect(page, PAGE, PROT_NONE) == 0);
    damage_frame_pointer(trace_beneath_damage, page);
}

static void check_in_handler(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
    check_interrupted(context);
}

static void signal_stack_that_was_readable(void)
{
    char *stack = use_signal_stack(64 << 10);
    on_signal(SIGUSR1, check_in_handler);
    raise(SIGUSR1);
    REQUIRE(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL) == 0);
    REQUIRE(mprotect(stack, 64 << 10, PROT_NONE) == 0);
    damage_frame_pointer(trace_beneath_damage, stack + (63 << 10));
}

static void trace_through_two_frames(void *relay_return)
{
    struct trace trace;
    TAKE_TRACE(&trace);
    CHECK_TRACE(&trace, frame_in(&trace, relay_return) == 3 && chain_in(&trace) == 5);
}

static void unusual_rules(void)
{
    for (int i = 0; i < 2; i++) {
        check_relay(relay_with_unreadable_slot);
        check_relay(relay_after_early_return);
        relay_through_registers(trace_through_two_frames);
    }
}

MAIN(CASE(frame_pointer), CASE(frame_pointer_without_table), CASE(return_address), CASE(expression),
     CASE(stack_pointer), CASE(frame_pointers_in_a_ring), CASE(signal_frame_in_a_ring),
     CASE(page_that_was_readable), CASE(signal_stack_that_was_readable), CASE(unusual_rules))
