// usage: nests COUNT
// Throws through random nests of functions whose frames, live registers, cleanups and handlers all follow
// from SEED. Prints a line for each nest, with a hash of everything that happened in it.
#include "support.h"

#include <alloca.h>
#include <array>
#include <cstdio>
#include <exception>
#include <utility>

namespace {

constexpr int FUNCTIONS = 96;

uint64_t state = SEED, events, event_count;

NOINLINE void note(uint64_t value)
{
    events = (events ^ value) * 0x100000001b3;
    event_count++;
}

NOINLINE uint64_t draw(uint64_t limit = UINT64_MAX)
{
    return next_random(&state) % limit;
}

constexpr unsigned trait(uint64_t function, uint64_t which, unsigned limit)
{
    uint64_t mixed = (SEED * 1000003 + function * 1009 + which) * 0x9e3779b97f4a7c15;
    return ((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 >> 40) % limit;
}

struct Base { uint64_t value; };
template <int> struct Thrown : Base {
    Thrown() : Base{ draw() } {}
    ~Thrown() { note(value); }
};

// The last arguments go on the stack.
using Function = uint64_t(int, long, long, long, long, long, long, long, long, long);
Function *any_function();

inline __attribute__((always_inline)) uint64_t descend(int depth, long value)
{
    if (depth > 0)
        return any_function()(depth - 1, 1, 2, 3, 4, 5, 6, 7, value, ~value);
    switch (draw(5)) {
    case 0: throw Thrown<0>();
    case 1: throw Thrown<1>();
    case 2: throw Thrown<2>();
    case 3: throw long(draw());
    default: return value;
    }
}

template <bool throws_inside> struct Guard {
    uint64_t value = draw();
    ~Guard()
    {
        note(value + std::uncaught_exceptions());
        if (throws_inside && draw(8) == 0)
            try {
                note(descend(2, value));
            } catch (...) {
                note(1);
            }
    }
};

template <int id> inline __attribute__((always_inline)) uint64_t guarded(int depth, long value)
{
    if constexpr (trait(id, 0, 3) == 0) {
        return descend(depth, value);
    } else {
        Guard<trait(id, 1, 4) == 0> guard;
        return descend(depth, value) + guard.value;
    }
}

template <int id> inline __attribute__((always_inline)) uint64_t handled(int depth, long value)
{
    constexpr unsigned kind = trait(id, 2, 10);
    if constexpr (kind < 4) {
        return guarded<id>(depth, value);
    } else {
        std::exception_ptr kept;
        try {
            return guarded<id>(depth, value);
        } catch (const Thrown<kind % 3> &thrown) {
            note(thrown.value);
            if (kind == 4)
                throw;
            if (kind == 5)
                return descend(1, value);
            if (kind == 6)
                kept = std::current_exception();
        } catch (std::conditional_t<kind == 7, Base, std::conditional_t<kind == 8, long, char>> &) {
            note(2);
        }
        if (kept)
            std::rethrow_exception(kept);
        return id;
    }
}

// Each value is live across the call, so it sits in a preserved register while there is one.
template <int id, int count, class Number, class Rest>
inline __attribute__((always_inline)) uint64_t with_live(Rest rest)
{
    if constexpr (count == 0) {
        return rest();
    } else {
        Number live = draw(1 << 30);
        uint64_t result = with_live<id, count - 1, Number>(rest);
        note(live);
        return result + uint64_t(live);
    }
}

template <int id>
NOINLINE uint64_t function(int depth, long, long, long, long, long, long, long, long first, long last)
{
    constexpr size_t sizes[] = { 1, 1, 1, 40, 3000, 70000 };
    alignas(trait(id, 3, 5) ? 8 : 64) volatile char fixed[sizes[trait(id, 4, 6)]];
    volatile char *grown = trait(id, 5, 4) ? fixed : static_cast<char *>(alloca(1 + draw(500)));
    *grown = id;
    uint64_t result = with_live<id, trait(id, 6, 12), uint64_t>([&]() __attribute__((always_inline)) {
        return with_live<id, trait(id, 7, 2) * trait(id, 8, 10), double>(
            [&]() __attribute__((always_inline)) { return handled<id>(depth, first); });
    });
    note(*grown + last);
    return result;
}

template <int... ids> constexpr std::array<Function *, FUNCTIONS> all(std::integer_sequence<int, ids...>)
{
    return { function<ids>... };
}

Function *any_function()
{
    static constexpr auto functions = all(std::make_integer_sequence<int, FUNCTIONS>());
    return functions[draw(FUNCTIONS)];
}

} // namespace

int main(int, char **argv)
{
    for (int nest = atoi(argv[1]); nest > 0; nest--) {
        const char *ending = "returned";
        try {
            note(descend(1 + draw(14), nest));
        } catch (...) {
            ending = "thrown";
        }
        printf("%s %lu %lx\n", ending, event_count, events);
        events = event_count = 0;
    }
}
