/* Traces from handlers that interrupt the loader, the allocator, a throw and the library itself. */
#include "tracer.h"

#include <dlfcn.h>
#include <link.h>
#include <semaphore.h>

static __thread volatile int samples, complete;

static void sample_exactly(void *context)
{
    check_sampled(context);
    samples++;
}

static void sample_while(void (*sample)(void *), void (*work)(void))
{
    start_sampling(sample);
    for (int wanted = rounds(1000); samples < wanted;)
        work();
    stop_sampling();
}

static void reload(void)
{
    void *handle;
    load_symbol("./bare.so", "relay", &handle);
    dlclose(handle);
}

static int ignore_module(UNUSED struct dl_phdr_info *info, UNUSED size_t size, UNUSED void *data)
{
    return 0;
}

static void list_modules(void)
{
    dl_iterate_phdr(ignore_module, NULL);
}

static void churn_heap(void)
{
    static void *volatile blocks[64];
    static uint64_t random;
    size_t i = next_random(&random) % COUNT(blocks);
    free(blocks[i]);
    blocks[i] = malloc(next_random(&random) % 200000);
}

static void sample_loader(void)
{
    sample_while(sample_exactly, reload);
}

static void sample_lister(void)
{
    sample_while(sample_exactly, list_modules);
}

static void sample_allocator(void)
{
    sample_while(sample_exactly, churn_heap);
}

static void sample_loosely(void *context)
{
    struct trace trace;
    TAKE_TRACE(&trace);
    CHECK_TRACE(&trace, frame_in(&trace, context_ip(context)) > 0);
    complete += chain_in(&trace) > 0;
    samples++;
}

/* Just before it lands, a throw overwrites saved registers, which no table describes. */
static void sample_thrower(void)
{
    if (is_excluded("sample_thrower"))
        return;
    sample_while(sample_loosely, load_symbol("./throw.so", "throw_and_catch", NULL));
    CHECK(complete >= samples * (95 - 5 * missed_percent()) / 100);
}

static void storm(void)
{
    pthread_t threads[] = { start_thread(sample_loader), start_thread(sample_lister),
                            start_thread(sample_allocator), start_thread(sample_thrower) };
    for (size_t i = 0; i < COUNT(threads); i++)
        join_thread(threads[i]);
}

static void (*call_from_each_site)(void (*)(void));

static void trace_new_addresses(void)
{
    call_from_each_site(check_here);
}

static void sample_tracer(void)
{
    sample_while(sample_exactly, trace_new_addresses);
}

/* The inner trace crosses the library's own frames, and any stack that it moved to. */
static void inside_the_library(void)
{
    call_from_each_site = load_symbol("./sites.so", "call_from_each_site", NULL);
    pthread_t other = start_thread(sample_tracer);
    use_signal_stack(256 << 10);
    sample_tracer();
    join_thread(other);
}

static sem_t lock_is_held;

static int never_return(UNUSED struct dl_phdr_info *info, UNUSED size_t size, UNUSED void *data)
{
    sem_post(&lock_is_held);
    while (pause())
        ;
    return 0;
}

static void hold_loader_lock(void)
{
    dl_iterate_phdr(never_return, NULL);
}

static void loader_lock_held(void)
{
    relay_function *relay = load_symbol("./bare.so", "relay", NULL);
    sem_init(&lock_is_held, 0, 0);
    start_thread(hold_loader_lock);
    sem_wait(&lock_is_held);
    check_here();
    check_relay(relay);
    _exit(0);
}

static void trace_for_ever(void)
{
    for (;;)
        trace_new_addresses();
}

/* The child inherits whatever the other threads were in the middle of. */
static void fork_while_tracing(void)
{
    call_from_each_site = load_symbol("./sites.so", "call_from_each_site", NULL);
    relay_function *relay = load_symbol("./bare.so", "relay", NULL);
    start_thread(trace_for_ever);
    start_thread(trace_for_ever);
    for (int i = 0; i < rounds(40); i++) {
        pid_t child = fork();
        if (child == 0) {
            check_relay(relay);
            _exit(0);
        }
        check_child(child);
    }
    _exit(0);
}

MAIN(CASE(storm), CASE(inside_the_library), CASE(loader_lock_held), CASE(fork_while_tracing))
