/* Traces through x86-64 code that lies in no module and has no tables. */
#include "support.h"

#include <sys/mman.h>
#include <ucontext.h>

int backtrace(void **frames, int capacity);

typedef void relay(void (*callback)(void), void *argument);

static void *outer_return;
static bool is_whole;

static NOINLINE void trace(void)
{
    void *frames[64];
    int count = backtrace(frames, COUNT(frames));
    CHECK(count >= 2);
    CHECK_PTR(frames[1], RETURN_ADDRESS());
    if (is_whole) {
        CHECK(find_chain(frames, count) > 3);
        CHECK_PTR(frames[3], outer_return);
    } else {
        CHECK_EQ(count, 2);
    }
}

/* The code ends with its page, and each call reuses the page. */
static NOINLINE void run(const char *code, size_t size, void *argument)
{
    static char *page;
    size_t page_size = getpagesize();
    if (!page)
        page = map_guarded(page_size);
    REQUIRE(mprotect(page, page_size, PROT_READ | PROT_WRITE) == 0);
    char *start = memcpy((char *)memset(page, 0xcc, page_size) + page_size - size, code, size);
    REQUIRE(mprotect(page, page_size, PROT_READ | PROT_EXEC) == 0);
    outer_return = RETURN_ADDRESS();
    ((relay *)start)(trace, argument);
}
#define RUN(code, argument) run(code, sizeof code - 1, argument)

/* sub $size,%rsp; call *%rdi; add $size,%rsp; ret */
#define WITH_FRAME(size) "\x48\x83\xec" size "\xff\xd7\x48\x83\xc4" size "\xc3"

static void replaced_at_the_same_address(void)
{
    is_whole = true;
    RUN(WITH_FRAME("\x08"), NULL);
    RUN(WITH_FRAME("\x48"), NULL);
    RUN(WITH_FRAME("\x08"), NULL);
}

/* What reading cannot follow: it leaves through an address that it has scrambled.
 * pop %rax; not %rax; not %rax; push %rax; ret */
#define OBSCURE_RETURN "\x58\x48\xf7\xd0\x48\xf7\xd0\x50\xc3"
/* Nor can it be read from its entry: rol $0,%rsp */
#define OBSCURE_ENTRY "\x48\xc1\xc4\x00"

static void frame_pointer_where_reading_fails(void)
{
    is_whole = true;
    /* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp */
    RUN(OBSCURE_ENTRY "\x55\x48\x89\xe5\xff\xd7\x5d" OBSCURE_RETURN, NULL);
}

static void garbage_frame_pointer_ends_the_trace(void)
{
    /* Frame records whose second words are no return addresses. */
    void *to_data[2] = { NULL, &outer_return }, *to_function[2] = { NULL, (void *)trace };
    void *to_instruction[2] = { NULL, (char *)trace + 1 }, *cycle[2] = { cycle, NULL };
    void *values[] = { NULL, (void *)64, (void *)-8, map_guarded(getpagesize()) - 8,
                       to_data, to_function, to_instruction, cycle };
    /* push %rbp; mov %rsi,%rbp; call *%rdi; pop %rbp */
    for (size_t i = 0; i < COUNT(values); i++)
        RUN(OBSCURE_ENTRY "\x55\x48\x89\xf5\xff\xd7\x5d" OBSCURE_RETURN, values[i]);
}

static void on_stack_of_its_own(void)
{
    void *frames[8];
    CHECK_EQ(backtrace(frames, COUNT(frames)), 2);
    CHECK_PTR(frames[1], RETURN_ADDRESS());
}

/* This file is built without tables too. */
static void coroutine_entry_is_a_caller(void)
{
    ucontext_t here, there;
    REQUIRE(getcontext(&there) == 0);
    there.uc_stack = (stack_t){ .ss_sp = map_guarded(1 << 16), .ss_size = 1 << 16 };
    there.uc_link = &here;
    makecontext(&there, on_stack_of_its_own, 0);
    REQUIRE(swapcontext(&here, &there) == 0);
}

MAIN(CASE(replaced_at_the_same_address), CASE(frame_pointer_where_reading_fails),
     CASE(garbage_frame_pointer_ends_the_trace), CASE(coroutine_entry_is_a_caller))
