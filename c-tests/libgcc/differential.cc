// On one stack, every accessor gives what libgcc's gives for libgcc's own walk.
#include "support.h"

#include <dlfcn.h>
#include <string>
#include <unwind.h>

namespace {

// The callee-saved registers, by DWARF number.
const int registers[] = {
#if defined __x86_64__
    3, 6, 12, 13, 14, 15,
#elif defined __i386__
    3, 5, 6, 7,
#elif defined __aarch64__
    19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29,
#elif defined __riscv
    8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,
#elif defined __s390x__
    6, 7, 8, 9, 10, 11, 12, 13,
#else
    14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31,
#endif
};

struct Frame {
    uintptr_t ip, ip_with_flag, cfa, start, enclosing, lsda, text_base, data_base;
    uintptr_t values[COUNT(registers)];
    int is_exact;
};

struct Walk {
    void *library;
    int limit, count, reason;
    Frame frames[64];
};

// The first question about a register changes how the walk goes on.
int first_with_registers;

#define CALL(name, ...) \
    uintptr_t(reinterpret_cast<decltype(&name)>(dlsym(walk.library, #name))(__VA_ARGS__))

_Unwind_Reason_Code record(_Unwind_Context *context, void *argument)
{
    Walk &walk = *static_cast<Walk *>(argument);
    Frame &frame = walk.frames[walk.count++];
    frame.ip = CALL(_Unwind_GetIP, context);
    frame.ip_with_flag = CALL(_Unwind_GetIPInfo, context, &frame.is_exact);
    frame.cfa = CALL(_Unwind_GetCFA, context);
    frame.start = CALL(_Unwind_GetRegionStart, context);
    frame.enclosing = CALL(_Unwind_FindEnclosingFunction, reinterpret_cast<void *>(frame.ip));
    frame.lsda = CALL(_Unwind_GetLanguageSpecificData, context);
    frame.text_base = CALL(_Unwind_GetTextRelBase, context);
#ifndef __i386__ // where libgcc gives the module's GOT
    frame.data_base = CALL(_Unwind_GetDataRelBase, context);
#endif
    for (size_t i = 0; walk.count > first_with_registers && i < COUNT(registers); i++)
        frame.values[i] = CALL(_Unwind_GetGR, context, registers[i]);
    return walk.count == walk.limit ? _URC_NORMAL_STOP : _URC_NO_REASON;
}

Walk walks[2];
volatile int turn;

// Both walks come from one call, and the loop keeps nothing in a register.
NOINLINE void take(Walk &walk)
{
    walk.reason = CALL(_Unwind_Backtrace, record, &walk);
}

void compare_up_to(int limit)
{
    for (Walk &walk : walks)
        walk = Walk{ nullptr, limit, 0, 0, {} };
    load_symbol("liboutwards.so.0", "_Unwind_Backtrace", &walks[0].library);
    load_symbol("libgcc_s.so.1", "_Unwind_Backtrace", &walks[1].library);
    for (turn = 0; turn < 2; turn = turn + 1)
        take(walks[turn]);

    // libgcc stops at code without a table, of which some C libraries have much.
    const Frame &last = walks[1].frames[walks[1].count - 1];
    if (last.ip == 0 || last.enclosing != 0) {
        CHECK_EQ(walks[0].count, walks[1].count);
        CHECK_EQ(walks[0].reason, walks[1].reason);
    }
    CHECK(walks[0].count >= walks[1].count);
    for (int i = 0; i < walks[1].count; i++) {
        const Frame &ours = walks[0].frames[i], &theirs = walks[1].frames[i];
        CHECK_EQ(ours.ip, theirs.ip);
        CHECK_EQ(ours.ip_with_flag, theirs.ip_with_flag);
        CHECK_EQ(ours.is_exact, theirs.is_exact);
        // Past a trampoline without a table, libgcc gives the address of the saved registers.
        if (!ours.is_exact || walks[1].frames[i - 1].enclosing)
            CHECK_EQ(ours.cfa, theirs.cfa);
        // For code without a table, libgcc repeats the callee's.
        if (ours.start || theirs.enclosing)
            CHECK_EQ(ours.start, theirs.start);
        CHECK_EQ(ours.enclosing, theirs.enclosing);
        CHECK_EQ(ours.lsda, theirs.lsda);
        CHECK_EQ(ours.text_base, theirs.text_base);
        CHECK_EQ(ours.data_base, theirs.data_base);
        // The innermost frame's registers hold the two walks' own addresses.
        for (size_t r = 0; i > 0 && ours.ip && r < COUNT(registers); r++)
            CHECK_EQ(ours.values[r], theirs.values[r]);
    }
}

void compare()
{
    for (int first : { 0, 1, 5, 12, 13, 64, 0 }) {
        first_with_registers = first;
        compare_up_to(64);
    }
    CHECK_EQ(walks[0].reason, _URC_END_OF_STACK);
    CHECK(walks[0].count > CHAIN_LENGTH);
}

NOINLINE size_t with_cleanups(int depth, uint64_t seed)
{
    std::string text(40 + depth, 'x');
    uint64_t a = next_random(&seed), b = next_random(&seed), c = next_random(&seed);
    if (depth > 0)
        return with_cleanups(depth - 1, seed) + text.size() + a * b + c;
    compare();
    return text.size();
}

void frames_with_cleanups()
{
    with_cleanups(8, 1);
    CHECK(walks[0].frames[5].lsda);
}

// On x86, GCC describes such a frame with DWARF expressions.
NOINLINE void realigned(int depth)
{
    alignas(64) char aligned[64];
    void *sized = __builtin_alloca(16 * depth + 1);
    __asm__ volatile("" : : "r"(aligned), "r"(sized) : "memory");
    depth > 0 ? realigned(depth - 1) : compare();
    __asm__ volatile("" : : "r"(aligned), "r"(sized) : "memory");
}

void realigned_frames()
{
    realigned(3);
}

void in_a_thread()
{
    join_thread(start_thread(frames_with_cleanups));
}

void in_nested_handlers()
{
    use_signal_stack(1 << 16);
    on_signal(SIGUSR1, [](int, siginfo_t *, void *) { raise(SIGUSR2); });
    on_signal(SIGUSR2, [](int, siginfo_t *, void *) { compare(); });
    raise(SIGUSR1);
    int interrupted = 0;
    for (int i = 0; i < walks[0].count; i++)
        interrupted += walks[0].frames[i].is_exact;
    CHECK_EQ(interrupted, 2);
}

void in_the_c_library()
{
    int numbers[] = { 2, 1 };
    qsort(numbers, 2, sizeof *numbers, [](const void *, const void *) { return compare(), 0; });
}

void stopped_early()
{
    for (int limit = 1; limit < 4; limit++) {
        compare_up_to(limit);
        CHECK_EQ(walks[0].count, limit);
    }
}

void addresses_in_no_function()
{
    for (uintptr_t address : { uintptr_t(0), uintptr_t(1), uintptr_t(&walks), UINTPTR_MAX })
        CHECK_PTR(_Unwind_FindEnclosingFunction(reinterpret_cast<void *>(address)), 0);
}

void changed_and_unknown_registers()
{
    _Unwind_Backtrace([](_Unwind_Context *context, void *) {
        _Unwind_SetGR(context, registers[0], 1234);
        CHECK_EQ(_Unwind_GetGR(context, registers[0]), 1234);
        _Unwind_SetIP(context, 5678);
        CHECK_EQ(_Unwind_GetIP(context), 5678);
        _Unwind_SetGR(context, 9999, 1);
        CHECK_EQ(_Unwind_GetGR(context, 9999), 0);
        CHECK_EQ(_Unwind_GetGR(context, -1), 0);
        return _URC_NORMAL_STOP;
    }, nullptr);
}

} // namespace

MAIN(CASE(frames_with_cleanups), CASE(realigned_frames), CASE(in_a_thread),
     CASE(in_nested_handlers),
     CASE(in_the_c_library), CASE(stopped_early), CASE(addresses_in_no_function),
     CASE(changed_and_unknown_registers))
