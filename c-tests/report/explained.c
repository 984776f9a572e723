/* Crashes for which the stack is not the whole story. */
#include "modes.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <outwards.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "sandbox.h"

static volatile int answer = 41;

static void asserts(void)
{
    assert(answer == 42 && "<a \"quoted\" word>");
}

static void frees_twice(void)
{
    void (*volatile release)(void *) = free;
    void *block = malloc(10);
    release(block);
    release(block);
}

static sigjmp_buf recovery;

static void recover(int number)
{
    siglongjmp(recovery, number);
}

static void aborts_after_an_assertion(void)
{
    struct sigaction once = { .sa_handler = recover }, before;
    sigaction(SIGABRT, &once, &before);
    if (!sigsetjmp(recovery, 1))
        asserts();
    sigaction(SIGABRT, &before, NULL);
    abort();
}

/* A page of a file, with a large hole on each side. Prints its range. */
static volatile char *map_page(int access, off_t file_size)
{
    size_t page = sysconf(_SC_PAGESIZE), hole = 128 << 10;
    int file = open("mapped data", O_RDWR | O_CREAT, 0600);
    REQUIRE(ftruncate(file, file_size) == 0);
    char *all = mmap(NULL, 2 * hole + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *start = mmap(all + hole, page, access, MAP_SHARED | MAP_FIXED, file, 0x10000);
    REQUIRE(start != MAP_FAILED);
    printf("%p %p\n", (void *)start, (void *)(start + page));
    fflush(stdout);
    REQUIRE(munmap(all, hole) == 0 && munmap(start + page, hole) == 0);
    return start;
}

static void writes_constant(void)
{
    map_page(PROT_READ, 1 << 20)[16] = 1;
}

static void reads_past_the_end(void)
{
    answer = map_page(PROT_READ, 1 << 20)[sysconf(_SC_PAGESIZE) + 8];
}

static void writes_before_the_start(void)
{
    map_page(PROT_READ | PROT_WRITE, 1 << 20)[-1] = 1;
}

static void reads_truncated_file(void)
{
    answer = map_page(PROT_READ, 0)[16];
}

static void executes_data(void)
{
    /* Where a pointer leads to a descriptor, this is one. */
    static volatile uintptr_t descriptor[3];
    descriptor[0] = (uintptr_t)map_page(PROT_NONE, 1 << 20);
#if defined(__powerpc64__) && _CALL_ELF != 2
    ((void (*)(void))(uintptr_t)descriptor)();
#else
    ((void (*)(void))descriptor[0])();
#endif
}

static void makes_forbidden_call(void)
{
    forbid(SYS_getpriority, SECCOMP_RET_TRAP);
    printf("%d\n", SYS_getpriority);
    fflush(stdout);
    syscall(SYS_getpriority, 0, 0);
}

NOINLINE void store(uintptr_t first, uintptr_t second, int *volatile *place)
{
    **place = 1;
    __asm__ volatile("" : : "r"(first), "r"(second) : "memory");
}

static void has_known_registers(void)
{
    void (*volatile call)(uintptr_t, uintptr_t, int *volatile *) = store;
    call(0x1badcafe, 0x2badcafe, &wild);
}

static void annotates(void)
{
    static char text[4098];
    REQUIRE(outwards_annotate("version", "the program's") == 0);
    REQUIRE(outwards_annotate("gone", "soon") == 0 && outwards_annotate("gone", NULL) == 0);
    REQUIRE(outwards_annotate("odd <key>", "\033[2J\n\"\xff&") == 0);
    REQUIRE(outwards_annotate(NULL, "") == OUTWARDS_ERROR_ARGUMENT);
    REQUIRE(outwards_annotate("", "") == OUTWARDS_ERROR_ARGUMENT);
    memset(text, 'x', sizeof text - 1);
    REQUIRE(outwards_annotate("long", text) == OUTWARDS_ERROR_ARGUMENT);
    for (int request = 0; request <= 10000; request++) {
        snprintf(text, sizeof text, "%d", request);
        REQUIRE(outwards_annotate("request", text) == 0);
    }
    int status = 0;
    for (int key = 0; key < 300 && status == 0; key++) {
        snprintf(text, sizeof text, "%d", key);
        status = outwards_annotate(text, "");
        outwards_annotate(text, NULL);
    }
    REQUIRE(status == OUTWARDS_ERROR_ARGUMENT);
    fault();
}

MODES(CASE(asserts), CASE(frees_twice), CASE(aborts_after_an_assertion), CASE(writes_constant),
      CASE(reads_past_the_end), CASE(writes_before_the_start), CASE(reads_truncated_file),
      CASE(executes_data), CASE(makes_forbidden_call), CASE(has_known_registers), CASE(annotates),
      CASE(fault))
