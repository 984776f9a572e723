// Each mode ends with an exception that was first thrown elsewhere.
#include <future>
#include <stdexcept>
#include <string>

extern "C" [[gnu::noinline]] void first_place()
{
    throw std::runtime_error("order 42 has no customer");
}

static void other_throws()
{
    for (int i = 0; i < 1000; i++)
        try {
            throw std::logic_error("passing");
        } catch (...) {
        }
}

[[gnu::noinline]] static void rethrows()
{
    try {
        first_place();
    } catch (...) {
        other_throws();
        throw;
    }
}

int main(int, char **argv)
{
    std::string mode = argv[1];
    other_throws();
    if (mode == "rethrow")
        rethrows();
    if (mode == "noexcept")
        []() noexcept { rethrows(); }();
    if (mode == "future") {
        auto future = std::async(std::launch::async, rethrows);
        future.wait();
        other_throws();
        future.get();
    }
    first_place();
}
