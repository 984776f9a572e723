// A sound program, for the tools that check programs. It makes the calls that both they and we stand in for.
#include <execinfo.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <exception>
#include <stdexcept>
#include <string>
#include <thread>

static void handle(int)
{
    if (write(1, "handled\n", 8) != 8)
        abort();
}

__attribute__((noinline)) static void throws()
{
    std::string cleaned(100, 'x');
    void *frames[16];
    int count = backtrace(frames, 16);
    free(backtrace_symbols(frames, count));
    throw std::runtime_error(count > 2 ? "traced" : "too few frames");
}

static void catches()
{
    try {
        throws();
    } catch (const std::exception &error) {
        puts(error.what());
    }
}

extern "C" int __asan_address_is_poisoned(const volatile void *address) __attribute__((weak));
static const volatile char *red_zone;

// As in a library that was built without the sanitizer, which then hears of the throw only from the unwinder.
__attribute__((noinline, no_sanitize_address)) static void rethrows(const std::exception_ptr &error)
{
    if (error)
        std::rethrow_exception(error);
}

__attribute__((noinline)) static void has_a_buffer(const std::exception_ptr &error)
{
    volatile char buffer[512];
    red_zone = (const char *)((uintptr_t)buffer - 1);
    rethrows(error);
    red_zone = nullptr;
}

static void leaves_red_zones()
{
    try {
        has_a_buffer(std::make_exception_ptr(1));
    } catch (int) {
        puts(__asan_address_is_poisoned && __asan_address_is_poisoned(red_zone) ? "poisoned" : "clean");
    }
}

extern "C" __attribute__((noinline)) void gives_up()
{
    abort();
}

int main(int argc, char **)
{
    setvbuf(stdout, nullptr, _IONBF, 0);
    signal(SIGUSR1, handle);
    raise(SIGUSR1);
    struct sigaction action = {}, old = {};
    action.sa_handler = handle;
    sigaction(SIGBUS, &action, nullptr);
    sigaction(SIGBUS, nullptr, &old);
    puts(old.sa_handler == handle ? "own action" : "other action");
    raise(SIGBUS);

    sigset_t set;
    int taken = 0;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    sigprocmask(SIG_BLOCK, &set, nullptr);
    raise(SIGUSR2);
    puts(sigwait(&set, &taken) == 0 && taken == SIGUSR2 ? "waited" : "missed");

    catches();
    leaves_red_zones();
    std::thread(catches).join();
    printf("%d\n", system("exit 3"));
    if (argc > 1)
        gives_up();
    puts("finished");
}
