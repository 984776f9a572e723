/* Memory, threads and random numbers. */
#include "support.h"

#include <sys/mman.h>

char *map_guarded(size_t size)
{
    /* Wider than any frame, so that none steps over it. */
    const size_t guard = 1 << 20;
    char *all = mmap(NULL, guard + size + guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(all != MAP_FAILED);
    REQUIRE(mprotect(all + guard, size, PROT_READ | PROT_WRITE) == 0);
    return all + guard;
}

int rounds(int natively)
{
    const char *runner = getenv("OUTWARDS_TEST_RUNNER");
    return getenv("OUTWARDS_TEST_TARGET") || (runner && *runner) ? natively / 5 : natively;
}

int stack_limit(void)
{
    const char *other = getenv("OUTWARDS_TEST_STACK_LIMIT");
    return other ? atoi(other) : 4096;
}

__attribute__((no_sanitize_address)) void copy_stack(void *into, const void *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((char *)into)[i] = ((const volatile char *)from)[i];
}

static void *run_beneath_chain(void *function)
{
    call_beneath_chain((void (*)(void))function);
    return NULL;
}

pthread_t start_thread(void (*function)(void))
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, run_beneath_chain, (void *)function) == 0);
    return thread;
}

void join_thread(pthread_t thread)
{
    REQUIRE(pthread_join(thread, NULL) == 0);
}

/* SplitMix64. */
uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}
