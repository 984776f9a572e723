// Walks the same stacks with this library and with the system's libunwind, and compares all that
// they say. The system's is loaded privately.
#include <alloca.h>
#include <dlfcn.h>

#include "walk.h"

#define TEXT(name) #name
#define SYMBOL(name) TEXT(name)
#define THEIRS(function) ([] { static void *found = theirs(SYMBOL(function)); return (decltype(&function))found; }())

static void *theirs(const char *name)
{
    static void *library = dlopen(PEER, RTLD_NOW | RTLD_DEEPBIND);
    REQUIRE(library);
    void *found = dlsym(library, name);
    REQUIRE(found && found != dlsym(RTLD_DEFAULT, name));
    return found;
}

static const int preserved[] = { UNW_X86_64_RBX, UNW_X86_64_RBP, UNW_X86_64_R12,
                                 UNW_X86_64_R13, UNW_X86_64_R14, UNW_X86_64_R15 };
static volatile int frames, frames_with_handlers, named_frames, stacks;

static void compare_registers(unw_cursor_t *ours, unw_cursor_t *peer)
{
    for (int number = -1; number < 40; number++) {
        unw_word_t value = 0, expected = 0;
        CHECK_EQ(unw_get_reg(ours, number, &value), THEIRS(unw_get_reg)(peer, number, &expected));
        CHECK_EQ(value, expected);
    }
    for (int number : preserved) {
        unw_save_loc_t place, expected;
        CHECK_EQ(unw_get_save_loc(ours, number, &place), THEIRS(unw_get_save_loc)(peer, number, &expected));
        CHECK_EQ(place.type, expected.type);
        CHECK(place.type == UNW_SLT_REG ? place.u.regnum == expected.u.regnum : place.u.addr == expected.u.addr);
    }
}

static void compare_procedures(unw_cursor_t *ours, unw_cursor_t *peer)
{
    unw_proc_info_t info, expected;
    CHECK_EQ(unw_is_signal_frame(ours), THEIRS(unw_is_signal_frame)(peer));
    CHECK_EQ(unw_get_proc_info(ours, &info), THEIRS(unw_get_proc_info)(peer, &expected));
    CHECK_EQ(info.start_ip, expected.start_ip);
    CHECK_EQ(info.end_ip, expected.end_ip);
    CHECK_EQ(info.lsda, expected.lsda);
    CHECK_EQ(info.handler, expected.handler);
    CHECK_EQ(info.gp, expected.gp);
    CHECK_EQ(info.flags, expected.flags);
    CHECK_EQ(info.format, expected.format);
    CHECK_EQ(unw_is_signal_frame(ours), THEIRS(unw_is_signal_frame)(peer));
    frames_with_handlers += info.lsda && info.handler;

    // Libraries have aliases and stripped functions, which the two name differently.
    char name[256], expected_name[256];
    unw_word_t offset, expected_offset;
    extern char __executable_start, etext;
    if (stacks < 20 && info.start_ip > (uintptr_t)&__executable_start && info.end_ip < (uintptr_t)&etext
        && unw_get_proc_name(ours, name, sizeof name, &offset) == 0) {
        CHECK_EQ(THEIRS(unw_get_proc_name)(peer, expected_name, sizeof name, &expected_offset), 0);
        CHECK_STR(name, expected_name);
        CHECK_EQ(offset, expected_offset);
        named_frames++;
    }
}

static NOINLINE void compare(void)
{
    CURSOR_HERE;
    unw_cursor_t peer;
    CHECK_EQ(THEIRS(unw_init_local)(&peer, &context), 0);
    for (int more = 1; more; frames++) {
        // Each third stack is stepped through before any register is asked for.
        if (stacks % 3 || frames % 8 == 0)
            compare_registers(&cursor, &peer);
        compare_procedures(&cursor, &peer);
        more = THEIRS(unw_step)(&peer);
        CHECK_EQ(unw_step(&cursor), more);
    }
    unw_word_t last;
    CHECK_EQ(THEIRS(unw_get_reg)(&peer, UNW_REG_IP, &last), 0);
    CHECK_EQ(reg(&cursor, UNW_REG_IP), last);
    stacks++;
}

static uint64_t seed = 5;
static void descend(int depth);

static NOINLINE void with_live_registers(int depth)
{
    uint64_t a = next_random(&seed), b = next_random(&seed), c = next_random(&seed),
             d = next_random(&seed), e = next_random(&seed), f = next_random(&seed);
    descend(depth);
    seed += (a ^ b) * (c ^ d) * (e ^ f) % 2;
}

static NOINLINE void with_alloca(int depth)
{
    *(volatile char *)alloca(1 + next_random(&seed) % 40000) = 0;
    descend(depth);
}

// GCC finds these frames through a saved pointer, whose place depends on the registers in use.
template <int live> static NOINLINE void realigned(int depth)
{
    alignas(64) volatile char aligned[64] = {};
    uint64_t a = live > 0 ? next_random(&seed) : 0, b = live > 1 ? next_random(&seed) : 0,
             c = live > 2 ? next_random(&seed) : 0, d = live > 3 ? next_random(&seed) : 0;
    *(volatile char *)alloca(1 + seed % 300) = 0;
    descend(depth);
    seed += (a ^ b) * (c ^ d) % 2 + aligned[0];
}

static NOINLINE void with_destructor(int depth)
{
    struct Guard { ~Guard() { seed++; } } guard;
    descend(depth);
}

static NOINLINE void through_qsort(int depth)
{
    int pair[2] = { depth, depth };
    qsort(pair, 2, sizeof *pair, [](const void *left, const void *) { return descend(*(const int *)left), 0; });
}

static NOINLINE void through_signal(int depth)
{
    struct sigaction action = {};
    action.sa_flags = SA_SIGINFO | SA_NODEFER;
    action.sa_sigaction = [](int, siginfo_t *info, void *) { descend(info->si_value.sival_int); };
    REQUIRE(sigaction(SIGUSR1, &action, NULL) == 0);
    REQUIRE(pthread_sigqueue(pthread_self(), SIGUSR1, sigval{ depth }) == 0);
}

static void descend(int depth)
{
    static void (*const ways[])(int) = {
        with_live_registers, with_alloca, with_destructor, through_qsort, through_signal,
        realigned<0>, realigned<2>, realigned<4>,
    };
    depth ? ways[next_random(&seed) % COUNT(ways)](depth - 1) : compare();
}

static void random_stacks(void)
{
    for (int round = 0; round < 300; round++)
        descend(round % 24);
    CHECK(frames > 3000 && frames_with_handlers > 100 && named_frames > 100);
}

static void random_stacks_of_a_thread(void)
{
    join_thread(start_thread(random_stacks));
}

static void constants(void)
{
    for (int number = 0; number < 40; number++) {
        CHECK_STR(unw_regname(number), THEIRS(unw_regname)(number));
        CHECK_EQ(unw_is_fpreg(number), THEIRS(unw_tdep_is_fpreg)(number));
        CHECK_STR(unw_strerror(-number), THEIRS(unw_strerror)(-number));
    }
}

static int keep_bounds(void *list, void *state, size_t size, unw_word_t start, unw_word_t end)
{
    unw_word_t *kept = (unw_word_t *)list;
    kept[0] = kept[0] * 31 + start * 7 + end;
    if (start < kept[1] && kept[1] <= end)
        memcpy(kept + 2, state, size);
    return 0;
}

static void writes_and_states(void)
{
    CURSOR_HERE;
    unw_cursor_t peer;
    unw_fpreg_t real = 0;
    unw_save_loc_t place;
    CHECK_EQ(THEIRS(unw_init_local)(&peer, &context), 0);
    for (int more = 1; more;) {
        unw_word_t ours[64] = { 0, reg(&cursor, UNW_REG_IP) }, expected[64] = { 0, ours[1] };
        CHECK_EQ(unw_reg_states_iterate(&cursor, keep_bounds, ours), THEIRS(unw_reg_states_iterate)(&peer, keep_bounds, expected));
        CHECK_EQ(ours[0], expected[0]);
        for (int number = -1; number < 20; number++) {
            unw_word_t value = 0;
            unw_get_reg(&cursor, number, &value);
            CHECK_EQ(unw_set_reg(&cursor, number, value), THEIRS(unw_set_reg)(&peer, number, value));
            CHECK_EQ(unw_get_fpreg(&cursor, number, &real), THEIRS(unw_get_fpreg)(&peer, number, &real));
            CHECK_EQ(unw_set_fpreg(&cursor, number, real), THEIRS(unw_set_fpreg)(&peer, number, real));
            CHECK_EQ(unw_get_save_loc(&cursor, number, &place), THEIRS(unw_get_save_loc)(&peer, number, &place));
        }
        more = THEIRS(unw_apply_reg_state)(&peer, expected + 2);
        CHECK_EQ(unw_apply_reg_state(&cursor, ours + 2), more);
    }
}

MAIN(CASE(random_stacks), CASE(random_stacks_of_a_thread), CASE(constants), CASE(writes_and_states))
