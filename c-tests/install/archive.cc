// The archive shares a program with C++ exceptions, and with RUST, another Rust archive.
#include "tracer.h"

#include <outwards/libdw.h>

extern "C" bool catches_its_panic();

struct TracesWhenDestroyed {
    ~TracesWhenDestroyed() { check_here(); }
};

static void exception()
{
    bool caught = false;
    try {
        TracesWhenDestroyed local;
        throw 1;
    } catch (int) {
        caught = true;
    }
    CHECK(caught);
}

static void thread_exit()
{
    join_thread(start_thread([] {
        TracesWhenDestroyed local;
        pthread_exit(nullptr);
    }));
}

static void names()
{
    Location location;
    CHECK_EQ(libdwLookupLocation(libdwPoolTake(), &location, (char *)chain_address(0) - 1), 0);
    CHECK_STR(location.function, "chain_middle");
}

static void other_rust_archive()
{
#ifdef RUST
    CHECK(catches_its_panic());
#endif
    check_here();
}

MAIN(CASE(exception), CASE(thread_exit), CASE(names), CASE(other_rust_archive))
