// What a throw must do. Each case passes on libgcc too.
#include "support.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <future>
#include <setjmp.h>
#include <stdexcept>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <thread>
#include <unwind.h>
#include <vector>

#ifdef __x86_64__
#include "../libgcc/table.h"
#endif

static thread_local int destroyed;

struct Guard {
    ~Guard() { destroyed++; }
};

extern "C" NOINLINE void beneath_guards(void (*function)(), int depth)
{
    Guard guard;
    depth > 1 ? beneath_guards(function, depth - 1) : function();
}

static NOINLINE void fail()
{
    throw std::runtime_error("expected");
}

template <class Function> static bool throws(Function function)
{
    try {
        function();
    } catch (const std::runtime_error &) {
        return true;
    }
    return false;
}

static void across_threads()
{
    std::vector<std::future<void>> futures;
    for (int i = 0; i < 4; i++)
        futures.push_back(std::async(std::launch::async, [] {
            for (int round = rounds(2000); round > 0; round--)
                throws([] { beneath_guards(fail, 5); });
            CHECK_EQ(destroyed, 5 * rounds(2000));
            fail();
        }));
    for (auto &future : futures)
        CHECK(throws([&] { future.get(); }));
}

static void ends_with_the_stack_intact()
{
    std::set_terminate([] {
        CHECK_EQ(destroyed, 0);
        _exit(0);
    });
    beneath_guards(fail, 3);
    abort();
}

static NOINLINE void promise_not_to() noexcept
{
    beneath_guards(fail, 1);
}

static void stops_at_noexcept()
{
    std::set_terminate([] {
        CHECK(std::current_exception());
        _exit(0);
    });
    throws(promise_not_to);
    abort();
}

static _Unwind_Exception foreign;
static int deleted;

static void check_that_nothing_catches_it()
{
    int reason = _Unwind_RaiseException(&foreign);
#ifdef __aarch64__
    // There GCC 12's libgcc returns its argument instead.
    if (!getenv("LD_PRELOAD") && reason == (int)(uintptr_t)&foreign)
        return;
#endif
    CHECK_EQ(reason, _URC_END_OF_STACK);
}

static void catches_a_foreign_exception()
{
    foreign.exception_class = 0x1234;
    foreign.exception_cleanup = [](_Unwind_Reason_Code reason, _Unwind_Exception *) {
        deleted += reason == _URC_FOREIGN_EXCEPTION_CAUGHT;
    };
    check_that_nothing_catches_it();
    try {
        beneath_guards([] { _Unwind_RaiseException(&foreign); }, 2);
    } catch (...) {
        CHECK_EQ(destroyed, 2);
    }
    CHECK_EQ(deleted, 1);
}

static jmp_buf way_out;
static int stops;

static _Unwind_Reason_Code stop(int, _Unwind_Action actions, _Unwind_Exception_Class, _Unwind_Exception *,
                                _Unwind_Context *context, void *argument)
{
    CHECK_PTR(argument, &stops);
    CHECK(actions & _UA_FORCE_UNWIND);
    stops += (void *)_Unwind_GetRegionStart(context) == (void *)call_beneath_chain;
    if (actions & _UA_END_OF_STACK)
        longjmp(way_out, 1);
    return _URC_NO_REASON;
}

static void forces_its_way_to_the_end()
{
    if (!setjmp(way_out))
        beneath_guards([] { _Unwind_ForcedUnwind(&foreign, stop, &stops); }, 3);
    CHECK_EQ(destroyed, 3);
    CHECK_EQ(stops, 1);
    _exit(0);
}

// The cancellation comes as a signal, and a handler passes it on.
static void cancels_a_sleeping_thread()
{
    static int cleaned;
    pthread_t thread;
    auto body = [](void *) -> void * {
        pthread_cleanup_push([](void *) { cleaned = destroyed; }, nullptr);
        try {
            beneath_guards([] { pause(); }, 3);
        } catch (...) {
            destroyed += 10;
            throw;
        }
        pthread_cleanup_pop(0);
        return nullptr;
    };
    REQUIRE(pthread_create(&thread, nullptr, body, nullptr) == 0);
    usleep(50000);
    REQUIRE(pthread_cancel(thread) == 0 && pthread_join(thread, nullptr) == 0);
    CHECK_EQ(cleaned, 13);
}

static int *volatile nowhere;
static volatile double ratio = 1.5;

static NOINLINE int faults_in_a_leaf()
{
    return *nowhere;
}

static NOINLINE double catches_faults(double live)
{
    try {
        Guard guard;
        live += *nowhere;
    } catch (const std::runtime_error &) {
    }
    try {
        live += faults_in_a_leaf();
    } catch (const std::runtime_error &) {
    }
    return live;
}

static void leaves_a_signal_handler()
{
    struct sigaction action = {};
    action.sa_handler = [](int) { beneath_guards(fail, 1); };
    action.sa_flags = SA_NODEFER | SA_ONSTACK;
    REQUIRE(sigaction(SIGSEGV, &action, nullptr) == 0);
    for (int round = 1; round <= 3; round++) {
        CHECK(catches_faults(ratio * round) == ratio * round);
        CHECK_EQ(destroyed, 3 * round);
        if (round == 2)
            use_signal_stack(1 << 16);
    }
}

static void on_a_coroutines_stack()
{
    static ucontext_t outer, inner;
    REQUIRE(getcontext(&inner) == 0);
    inner.uc_stack = { map_guarded(1 << 16), 0, 1 << 16 };
    inner.uc_link = &outer;
    auto body = +[] {
        CHECK(throws([] { beneath_guards(fail, 4); }));
        check_that_nothing_catches_it();
    };
    makecontext(&inner, body, 0);
    // One throw begins and ends while another is under way.
    struct Switch {
        ~Switch() { swapcontext(&outer, &inner); }
    };
    CHECK(throws([] { Switch on_the_way; beneath_guards(fail, 1); }));
    CHECK_EQ(destroyed, 5);
}

using Relay = void(void (*)());

static void through_plugins_that_take_each_others_place()
{
    for (int round = 0; round < 6; round++) {
        void *plugin;
        auto *relay = (Relay *)load_symbol(round % 2 ? "./small.so" : "./large.so", "relay", &plugin);
        CHECK(throws([&] { relay(fail); }));
        CHECK_EQ(*(int *)dlsym(plugin, "cleanups"), 1);
        REQUIRE(dlclose(plugin) == 0);
    }
}

// Each has its own copy of an unwinder, and the second its own personality routine too.
static void to_and_from_other_unwinders()
{
    for (const char *path : { "./own_libgcc.so", "./own_runtime.so" }) {
        void *plugin;
        auto *relay = (Relay *)load_symbol(path, "relay", &plugin);
        static void (*theirs)() = nullptr;
        theirs = (void (*)())dlsym(plugin, "fail");
        destroyed = 0;
        CHECK(throws([&] { relay([] { beneath_guards(theirs, 2); }); }));
        CHECK(throws([&] { relay([] { beneath_guards(fail, 2); }); }));
        CHECK_EQ(destroyed, 4);
        CHECK_EQ(*(int *)dlsym(plugin, "cleanups"), 2);
    }
}

static void to_a_private_personality()
{
    void *plugin;
    auto *catches = (bool (*)(void (*)()))load_symbol("./own_runtime.so", "catches", &plugin);
    // Its libgcc sets itself up in its first throw.
    CHECK(catches((void (*)())dlsym(plugin, "fail")));
    CHECK(catches([] { beneath_guards(fail, 2); }));
}

// A plugin that no throw has met yet is on the way.
static void has_no_memory()
{
    auto *relay = (Relay *)load_symbol("./small.so", "relay", nullptr);
    static bool is_caught;
    struct rlimit none = { 0, 0 };
    throws(fail);
    REQUIRE(setrlimit(RLIMIT_AS, &none) == 0);
    try {
        relay([] {
            for (;;)
                nowhere = new int;
        });
    } catch (const std::bad_alloc &) {
        is_caught = true;
    }
    CHECK(is_caught);
}

static void stops_where_there_is_no_table()
{
    std::set_terminate([] {
        CHECK(true);
        _exit(0);
    });
    auto *relay = (Relay *)load_symbol("./untabled.so", "relay", nullptr);
    // A trace has learnt a way through it.
    static _Unwind_Trace_Fn visit = [](_Unwind_Context *, void *) { return _URC_NO_REASON; };
    throws([&] { relay([] { _Unwind_Backtrace(visit, nullptr), fail(); }); });
    abort();
}

#ifdef __x86_64__
// libgcc's own function keeps the table from any library in front of it.
static void through_registered_code()
{
    void *libgcc = dlopen("libgcc_s.so.1", RTLD_NOW);
    for (void *scope : { RTLD_DEFAULT, libgcc }) {
        char *code = emit_relays(1), *table = describe_relays(uintptr_t(code), 1, ABSOLUTE);
        ((void (*)(void *))dlsym(scope, "__register_frame"))(table);
        for (int round = 0; round < 2; round++)
            CHECK(throws([&] { reinterpret_cast<relay *>(code)(fail); }));
        ((void (*)(void *))dlsym(scope, "__deregister_frame"))(table);
    }
}
#define OWN_CASES , CASE(through_registered_code)
#else
#define OWN_CASES
#endif

MAIN(CASE(across_threads), CASE(ends_with_the_stack_intact), CASE(stops_at_noexcept),
     CASE(catches_a_foreign_exception), CASE(forces_its_way_to_the_end), CASE(cancels_a_sleeping_thread),
     CASE(leaves_a_signal_handler), CASE(on_a_coroutines_stack), CASE(through_plugins_that_take_each_others_place),
     CASE(to_and_from_other_unwinders), CASE(to_a_private_personality), CASE(has_no_memory),
     CASE(stops_where_there_is_no_table) OWN_CASES)
