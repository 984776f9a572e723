/* Exceptions that end a program, and one that does not. */
#include <cstdlib>
#include <exception>
#include <ios>
#include <stdexcept>
#include <string>
#include <thread>

namespace shop {
struct Tag {
    virtual ~Tag() = default;
    long padding[3] = {};
};

template <class> struct Refused : Tag, virtual std::exception {
    const char *text = "no stock\nof <that>";
    const char *what() const noexcept override { return text; }
};

struct Broken : std::exception {
    const char *const *volatile nowhere = nullptr;
    const char *what() const noexcept override { return *nowhere; }
};
}

[[gnu::noinline]] static void fail()
{
    throw std::runtime_error("order 42 has no customer");
}

[[gnu::noinline]] static void promise_not_to() noexcept
{
    void (*volatile call)() = fail;
    call();
}

int main(int, char **argv)
{
    std::string mode = argv[1];
    if (mode == "in_thread")
        std::thread(fail).join();
    if (mode == "noexcept")
        promise_not_to();
    if (mode == "rethrown")
        std::rethrow_exception(std::make_exception_ptr(std::out_of_range("kept")));
    if (mode == "virtual_base")
        throw shop::Refused<int>();
    if (mode == "number")
        throw 42;
    if (mode == "own_handler" || mode == "broken")
        std::set_terminate(std::abort);
    if (mode == "broken")
        throw shop::Broken();
    if (mode == "no_exception")
        std::terminate();
    if (mode == "caught") {
        try {
            fail();
        } catch (...) {
            std::abort();
        }
    }
    fail();
}
