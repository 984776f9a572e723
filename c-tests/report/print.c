/* Prints a trace of its own, in the format that FORMAT gives by number. */
#include "modes.h"

#include <errno.h>
#include <fcntl.h>
#include <outwards.h>

static size_t capacity = 200;
static int descriptor = STDOUT_FILENO;
static outwards_print_options options = { .size = sizeof options };
static outwards_frame frames[200];

NOINLINE static void print(void)
{
    size_t count;
    int end = outwards_trace(NULL, frames, capacity, &count); /* the trace */
    errno = EDOM;
    CHECK_EQ(outwards_print(NULL, frames, count, end, &options, descriptor), OUTWARDS_OK);
    CHECK_EQ(errno, EDOM);
}

__attribute__((constructor)) static void read_format(void)
{
    options.format = getenv("FORMAT") ? atoi(getenv("FORMAT")) : OUTWARDS_FORMAT_TEXT;
}

static inline __attribute__((always_inline)) void inlined(void)
{
    print();
}

NOINLINE static void plain(void)
{
    inlined();
}

static void all_frames(void)
{
    options.flags = OUTWARDS_PRINT_ALL_FRAMES;
    print();
}

static void cut_short(void)
{
    capacity = 1;
    print();
}

static void *thread_function(void *argument)
{
    print();
    return argument;
}

static void in_thread(void)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, thread_function, NULL) == 0);
    join_thread(thread);
}

NOINLINE static void ping(int depth);

NOINLINE static void pong(int depth)
{
    ping(depth - 1);
}

NOINLINE static void ping(int depth)
{
    depth ? pong(depth) : print();
}

static void recursive(void)
{
    ping(50);
}

static char *stack;
static size_t stack_size = 64 << 10;

static void handler(int number UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
    size_t count, untouched = 0;
    int end = outwards_trace(NULL, frames, capacity, &count);
    char *here = __builtin_frame_address(0);
    memset(stack, 0x5a, here - stack - 512);
    CHECK_EQ(outwards_print(NULL, frames, count, end, &options, descriptor), OUTWARDS_OK);
    while (stack[untouched] == 0x5a)
        untouched++;
    CHECK(here - (stack + untouched) <= stack_limit());
}

static void in_handler(void)
{
    stack = use_signal_stack(stack_size);
    on_signal(SIGUSR1, handler);
    raise(SIGUSR1);
}

/* Copies what a terminal gets to standard output. */
static void on_terminal(void)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    REQUIRE(master >= 0 && grantpt(master) == 0 && unlockpt(master) == 0);
    descriptor = open(ptsname(master), O_WRONLY | O_NOCTTY);
    print();
    close(descriptor);
    char text[4096];
    for (ssize_t size; (size = read(master, text, sizeof text)) > 0;)
        fwrite(text, 1, size, stdout);
}

static void odd_name(void)
{
    static const char name[] = "a\"b\\c<d>&--\x1b[31m\n\xff\xc2\x9b\xef\xbf\xbf\xc3\xa9";
    static char code[16];
    outwards_frame frame = { (uintptr_t)code, OUTWARDS_FRAME_EXACT };
    outwards_code named = { .size = sizeof named, .name = name, .start = frame.address, .length = 1 };
    outwards_registration *registration;
    CHECK_EQ(outwards_register_code(&named, &registration), OUTWARDS_OK);
    CHECK_EQ(outwards_print(NULL, &frame, 1, 0, &options, descriptor), OUTWARDS_OK);
}

static void garbage(void)
{
    uint64_t state = 1;
    for (size_t at = 0; at < capacity; at++) {
        uint64_t near = (uintptr_t)(at % 2 ? (void *)print : (void *)puts) + next_random(&state) % 9000;
        frames[at] = (outwards_frame){ at % 3 ? near : next_random(&state), next_random(&state) };
    }
    frames[0].address = 0;
    frames[1].address = UINT64_MAX;
    CHECK_EQ(outwards_print(NULL, frames, capacity, -5, &options, descriptor), OUTWARDS_OK);
}

static void refusals(void)
{
    CHECK_EQ(outwards_print(NULL, NULL, 0, 0, NULL, descriptor), OUTWARDS_OK);
    CHECK_EQ(outwards_print(NULL, NULL, 1, 0, NULL, descriptor), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_print(NULL, frames, 1, 0, NULL, -1), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_print(NULL, frames, 1, 0, NULL, 900), OUTWARDS_ERROR_OUTPUT);
    options.flags = 2;
    CHECK_EQ(outwards_print(NULL, frames, 1, 0, &options, descriptor), OUTWARDS_ERROR_UNSUPPORTED);
}

MODES(CASE(plain), CASE(all_frames), CASE(cut_short), CASE(in_thread), CASE(recursive),
      CASE(in_handler), CASE(on_terminal), CASE(odd_name), CASE(garbage), CASE(refusals))
