/* Traces before main and after it. Prints each moment at which one was right. */
#include "tracer.h"

#include <dlfcn.h>
#include <outwards/libdw.h>
#include <stdio.h>

extern void *loaded_early;

static void trace_and_name(void)
{
    Location location;
    LibdwSession *session = libdwPoolTake();
    check_here();
    CHECK_EQ(libdwLookupLocation(session, &location, (char *)chain_address(0) - 1), 0);
    CHECK_STR(location.function, "chain_middle");
    libdwPoolRelease(session);
}

void check_outside_main(const char *moment)
{
    call_beneath_chain(trace_and_name);
    dprintf(STDOUT_FILENO, "%s\n", moment);
}

__attribute__((constructor)) static void before(void)
{
    check_outside_main("constructor");
}

__attribute__((destructor)) static void after(void)
{
    check_outside_main("destructor");
}

static void at_exit(void)
{
    check_outside_main("atexit");
}

static void at_thread_exit(UNUSED void *value)
{
    check_outside_main("thread destructor");
}

static void set_thread_value(void)
{
    pthread_key_t key;
    REQUIRE(pthread_key_create(&key, at_thread_exit) == 0);
    pthread_setspecific(key, "any");
}

static void replace_early_library(void)
{
    REQUIRE(loaded_early);
    check_relay(dlsym(loaded_early, "relay"));
    dlclose(loaded_early);
    check_relay(load_symbol("./large.so", "relay", NULL));
}

int main(void)
{
    call_beneath_chain(replace_early_library);
    atexit(at_exit);
    join_thread(start_thread(set_thread_value));
    return 0;
}
