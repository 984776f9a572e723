/* The contract of outwards_lookup. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <outwards.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "support.h"

static outwards_location look_up(const void *address, uint64_t flags)
{
    outwards_frame frame = { (uintptr_t)address, flags };
    outwards_location at = { .size = sizeof at, .inlined = true };
    for (size_t depth = 0; at.inlined; depth++)
        CHECK_EQ(outwards_lookup(NULL, &frame, depth, &at), OUTWARDS_OK);
    return at;
}

static NOINLINE void *return_address(void)
{
    return RETURN_ADDRESS();
}

static void describes_a_frame(void)
{
    errno = EDOM;
    const int line = __LINE__ + 1;
    char *address = return_address();
    outwards_location at = look_up(address, 0);
    CHECK_EQ(errno, EDOM);
    CHECK_STR(at.function, __func__);
    CHECK_STR(at.symbol, __func__);
    CHECK_STR(at.file, __FILE__);
    CHECK_EQ(at.line, line);
    CHECK(at.column > 0 && !at.problem);
    CHECK_PTR(at.start, CODE_OF(describes_a_frame));
    CHECK(strstr(at.module, "lookup"));
    CHECK_EQ(at.build_id_size, 4);
    CHECK(!memcmp(at.build_id, "\x01\x23\xab\xcd", 4));

    struct link_map *program;
    REQUIRE(dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, &program) == 0);
    CHECK_EQ(at.offset, (uintptr_t)address - 1 - program->l_addr);
    CHECK_EQ(look_up(address, OUTWARDS_FRAME_EXACT).offset, at.offset + 1);
}

static void knows_nothing_outside_modules(void)
{
    const void *addresses[] = { NULL, (void *)-1, &addresses, map_guarded(getpagesize()) + 1 };
    for (size_t i = 0; i < COUNT(addresses); i++) {
        outwards_location at = look_up(addresses[i], 0);
        CHECK(!at.function && !at.file && !at.module && !at.build_id && !at.offset);
    }
    static int data = 1;
    outwards_location at = look_up(&data, OUTWARDS_FRAME_EXACT);
    CHECK(at.module && !at.function && !at.file);
}

static void checks_its_arguments(void)
{
    outwards_frame frame = { (uintptr_t)return_address(), 0 };
    struct {
        outwards_location at;
        uint64_t newer;
    } wide = { { .size = sizeof wide }, 1 };
    CHECK_EQ(outwards_lookup(NULL, NULL, 0, &wide.at), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_lookup(NULL, &frame, 0, NULL), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_lookup(NULL, &frame, SIZE_MAX, &wide.at), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_lookup(NULL, &frame, 0, &(outwards_location){ 0 }), OUTWARDS_ERROR_UNSUPPORTED);
    CHECK_EQ(outwards_lookup(NULL, &frame, 0, &wide.at), OUTWARDS_OK);
    CHECK(wide.at.size == sizeof wide && wide.newer == 0);

    outwards_location narrow = { .size = offsetof(outwards_location, symbol), .symbol = "kept" };
    CHECK_EQ(outwards_lookup(NULL, &frame, 0, &narrow), OUTWARDS_OK);
    CHECK_STR(narrow.function, __func__);
    CHECK_STR(narrow.symbol, "kept");
}

static void names_generated_code(void)
{
    char *start = map_guarded(getpagesize());
    outwards_code code = { .size = sizeof code, .name = "jitted", .start = (uintptr_t)start, .length = 16 };
    outwards_registration *registration;
    CHECK_EQ(outwards_register_code(&code, &registration), OUTWARDS_OK);
    outwards_location at = look_up(start + 16, 0);
    CHECK_EQ(at.start, code.start);
    CHECK(!look_up(start + 16, OUTWARDS_FRAME_EXACT).function);
    outwards_unregister_code(registration);
    CHECK_STR(at.function, "jitted");
    CHECK(!look_up(start + 16, 0).function);
}

static void names_the_vdso(void)
{
    char *vdso = (char *)getauxval(AT_SYSINFO_EHDR);
    if (!vdso)
        say("this machine has no vDSO");
    bool found = !vdso;
    for (char *address = vdso; !found && look_up(address, OUTWARDS_FRAME_EXACT).module; address += 2) {
        const char *name = look_up(address, OUTWARDS_FRAME_EXACT).function;
        found = name && strstr(name, "clock_get");
    }
    CHECK(found);
}

/* After the system's own symbol names, which have versions. */
static void leaves_versions_off(void)
{
    const char *name = look_up(CODE_OF(dlsym(RTLD_DEFAULT, "__libc_start_main")), OUTWARDS_FRAME_EXACT).symbol;
    CHECK_STR(name, "__libc_start_main");
}

static char *handler_frame;

static void look_up_libc(int number UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
    handler_frame = __builtin_frame_address(0);
    CHECK(strstr(look_up((char *)CODE_OF(qsort) + 2, 0).function, "qsort"));
    CHECK_STR(look_up(return_address(), 0).function, __func__);
}

static void first_call_takes_little_stack(void)
{
    enum { SIZE = 64 << 10, PAINT = 0x5a };
    char *deepest = memset(use_signal_stack(SIZE), PAINT, SIZE);
    on_signal(SIGUSR1, look_up_libc);
    raise(SIGUSR1);
    while (*deepest == PAINT)
        deepest++;
    CHECK(handler_frame - deepest <= stack_limit());
}

/* A spread of addresses in the C library, whose debug file, if it is there, is compressed. */
static uint64_t digest_of_libc(size_t rotation)
{
    enum { ADDRESSES = 300 };
    uint64_t digest = 0;
    for (size_t i = 0; i < ADDRESSES; i++) {
        size_t n = (i + rotation) % ADDRESSES;
        outwards_location at = look_up((char *)CODE_OF(qsort) + 1009 * n, 0);
        digest += (n + 1) * (at.start + at.line + (at.file ? strlen(at.file) : 0));
    }
    return digest;
}

static pthread_barrier_t barrier;

static void *race(void *slot)
{
    pthread_barrier_wait(&barrier);
    *(uint64_t *)slot = digest_of_libc(*(uint64_t *)slot);
    return NULL;
}

static void racing_threads_agree(void)
{
    uint64_t *alone = mmap(NULL, sizeof *alone, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0)
        *alone = digest_of_libc(0), _exit(0);
    check_child(child);

    pthread_t threads[8];
    uint64_t digests[COUNT(threads)];
    pthread_barrier_init(&barrier, NULL, COUNT(threads));
    for (size_t i = 0; i < COUNT(threads); i++) {
        digests[i] = 37 * i;
        REQUIRE(pthread_create(&threads[i], NULL, race, &digests[i]) == 0);
    }
    for (size_t i = 0; i < COUNT(threads); i++) {
        pthread_join(threads[i], NULL);
        CHECK_EQ(digests[i], *alone);
    }
    CHECK(*alone != 0);
}

/* Lookups run out of memory at one point after another, and none of it is held against later ones. */
static void lack_of_memory_passes(void)
{
    uint64_t *unhindered = mmap(NULL, sizeof *unhindered, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_AS, &limit) == 0);
    for (rlim_t bytes = 0; bytes < 40 << 20; bytes += 2345 << 10) {
        pid_t child = fork();
        if (child != 0) {
            check_child(child);
            continue;
        }
        if (bytes == 0)
            *unhindered = digest_of_libc(0);
        REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){ bytes, limit.rlim_max }) == 0);
        digest_of_libc(0);
        REQUIRE(setrlimit(RLIMIT_AS, &limit) == 0);
        CHECK_EQ(digest_of_libc(0), *unhindered);
        _exit(0);
    }
}

MAIN(CASE(describes_a_frame), CASE(knows_nothing_outside_modules), CASE(checks_its_arguments),
     CASE(names_generated_code), CASE(names_the_vdso), CASE(leaves_versions_off),
     CASE(first_call_takes_little_stack), CASE(racing_threads_agree), CASE(lack_of_memory_passes))
