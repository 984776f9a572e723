// The ways in which a C++ program unwinds, as a plugin or with -DPROGRAM as a program. With
// -DONE_FDE it registers code as LLVM's libunwind wants it.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <stdexcept>
#include <unwind.h>

#ifdef __x86_64__
#include "table.h"
#endif

namespace {

int destroyed;

struct Guard {
    ~Guard() { destroyed++; }
};

__attribute__((noinline)) void beneath_guards(void (*function)(), int depth = 3)
{
    Guard guard;
    depth > 1 ? beneath_guards(function, depth - 1) : function();
}

void fail()
{
    throw std::runtime_error("expected");
}

template <class Function> bool throws(Function function)
{
    try {
        function();
    } catch (const std::runtime_error &) {
        return true;
    }
    return false;
}

bool plain_throw()
{
    return throws([] { beneath_guards(fail); }) && destroyed == 3;
}

bool thread_ends_with(void *expected, void (*function)())
{
    pthread_t thread;
    void *result = nullptr;
    auto body = [](void *function) -> void * {
        beneath_guards(reinterpret_cast<void (*)()>(function));
        return nullptr;
    };
    return !pthread_create(&thread, nullptr, body, reinterpret_cast<void *>(function)) &&
           !pthread_join(thread, &result) && result == expected;
}

bool thread_exit()
{
    return thread_ends_with(&destroyed, [] { pthread_exit(&destroyed); }) && destroyed == 3;
}

bool cancellation()
{
    auto cancel = [] { pthread_cancel(pthread_self()), pthread_testcancel(); };
    return thread_ends_with(PTHREAD_CANCELED, cancel) && destroyed == 3;
}

// The second call would hang if the first had not run the C library's clean-up.
bool through_once()
{
    pthread_once_t once = PTHREAD_ONCE_INIT;
    auto call = [&] { pthread_once(&once, fail); };
    return throws(call) && throws(call);
}

// Both kinds of context are live at once, and then an exception leaves the walk.
bool within_a_walk()
{
    auto visit = [](_Unwind_Context *context, void *) {
        uintptr_t ip = _Unwind_GetIP(context);
        if (throws(fail) && ip && _Unwind_GetIP(context) == ip)
            fail();
        return _URC_END_OF_STACK;
    };
    return throws([&] { _Unwind_Backtrace(visit, nullptr); }) && plain_throw();
}

// The accessors agree on a frame, whichever libraries they come from.
__attribute__((noinline)) bool sees_its_caller()
{
    struct {
        void *address = __builtin_extract_return_addr(__builtin_return_address(0));
        bool is_seen = false;
    } caller;
    auto visit = [](_Unwind_Context *context, void *argument) {
        auto *wanted = static_cast<decltype(caller) *>(argument);
        int is_exact = 1;
        uintptr_t ip = _Unwind_GetIP(context);
        if ((ip | 1) == (uintptr_t(wanted->address) | 1)) {
            wanted->is_seen = _Unwind_GetIPInfo(context, &is_exact) == ip && !is_exact;
#ifdef __x86_64__
            wanted->is_seen &= _Unwind_GetCFA(context) > uintptr_t(wanted) &&
                               _Unwind_GetRegionStart(context) == uintptr_t(_Unwind_FindEnclosingFunction(wanted->address));
#endif
        }
        return _URC_NO_REASON;
    };
    _Unwind_Backtrace(visit, &caller);
    return caller.is_seen;
}

#ifdef __x86_64__
extern "C" bool throws_through(relay *code)
{
    return throws([&] { code(fail); });
}

bool generated_code()
{
    char *code = emit_relays(2), *table = describe_relays(uintptr_t(code), 2, ABSOLUTE);
    bool takes_both = true;
#ifdef ONE_FDE
    table += CIE_SIZE;
    takes_both = false;
#endif
    auto is_known = [](char *start) { return _Unwind_FindEnclosingFunction(start + 6) == start; };
    __register_frame(table);
    bool works = is_known(code) && is_known(code + RELAY_SIZE) == takes_both &&
                 throws_through(reinterpret_cast<relay *>(code));
    __deregister_frame(table);
    return works && !is_known(code);
}
#endif

// The loader's lock is held while a constructor waits for a thread that throws.
const bool constructed = !getenv("THROW_WHILE_LOADING") || thread_ends_with(nullptr, [] {
    if (!throws(fail))
        abort();
});

} // namespace

extern "C" int run_scenario(const char *name)
{
    const struct {
        const char *name;
        bool (*works)();
    } scenarios[] = {
        { "throw", plain_throw }, { "exit", thread_exit }, { "cancel", cancellation },
        { "once", through_once }, { "walk", within_a_walk }, { "trace", sees_its_caller },
#ifdef __x86_64__
        { "generated", generated_code },
#endif
    };
    destroyed = 0;
    for (auto &scenario : scenarios)
        if (strcmp(name, scenario.name) == 0 && constructed && scenario.works())
            return 0;
    fprintf(stderr, "%s failed\n", name);
    return 1;
}

#ifdef PROGRAM
int main(int argc, char **argv)
{
    int failures = argc < 2;
    while (*++argv)
        failures += run_scenario(*argv);
    return failures;
}
#endif
