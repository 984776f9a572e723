/* What the test programs share. Portable C that also compiles as C++. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#if defined __GLIBC__ && __GLIBC_MINOR__ < 30
#include <sys/syscall.h>
#define gettid() ((pid_t)syscall(SYS_gettid))
#endif

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __clang__
#define NOINLINE __attribute__((noinline))
#else
#define NOINLINE __attribute__((noipa))
#endif
#define UNUSED __attribute__((unused))
/* Where a function or a return address points: on Arm, without the bit that selects Thumb. */
#ifdef __arm__
#define CODE(address) ((void *)((uintptr_t)(address) & ~(uintptr_t)1))
#else
#define CODE(address) ((void *)(address))
#endif
/* From a function to its code, and back until the block ends. Its address may be a descriptor's. */
#if defined __powerpc64__ && _CALL_ELF == 1
#define CODE_OF(function) (*(void **)(function))
#define FUNCTION_AT(code) ((void *)(void *[3]){ code })
#else
#define CODE_OF(function) CODE(function)
#define FUNCTION_AT(code) ((void *)(code))
#endif
#define RETURN_ADDRESS() CODE(__builtin_extract_return_addr(__builtin_return_address(0)))
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* ---- Checks. A failed one ends the process. All are async-signal-safe. ---- */

#define CHECK(condition) check_at(__FILE__, __LINE__, #condition, !!(condition))
/* For integers, and for pointers cast to uintptr_t. Shows both values. */
#define CHECK_EQ(actual, expected) \
    check_eq_at(__FILE__, __LINE__, #actual " == " #expected, (int64_t)(actual), (int64_t)(expected))
#define CHECK_PTR(actual, expected) CHECK_EQ((uintptr_t)(actual), (uintptr_t)(expected))
#define CHECK_STR(actual, expected) check_str_at(__FILE__, __LINE__, #actual, actual, expected)
/* For the test's own set-up: shows errno, and does not count as a check. */
#define REQUIRE(condition) require_at(__FILE__, __LINE__, #condition, !!(condition))

void check_at(const char *file, int line, const char *text, bool held);
void check_eq_at(const char *file, int line, const char *text, int64_t actual, int64_t expected);
void check_str_at(const char *file, int line, const char *text, const char *actual,
                  const char *expected);
void require_at(const char *file, int line, const char *text, bool held);

/* Writes a line to stderr without stdio's locks and buffers. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* ---- Cases ----
 *
 * MAIN(CASE(a), CASE(b)) runs the cases that the arguments name, or else all. Each runs beneath a
 * chain, in a child process of its own, so its first trace is the process's first. A case passes if
 * it returns or exits with 0, and made at least one check. */

struct test_case {
    const char *name;
    void (*run)(void);
};
#define CASE(function) { #function, function }
#define MAIN(...)                                                \
    int main(int argc, char **argv)                              \
    {                                                            \
        static const struct test_case cases[] = { __VA_ARGS__ }; \
        return run_cases(argc, argv, cases, COUNT(cases));       \
    }
int run_cases(int argc, char **argv, const struct test_case *cases, size_t count);

/* Whether OUTWARDS_TEST_EXCLUDED_CASES has the name between spaces, which it then says. */
bool is_excluded(const char *name);

/* Waits for a child and checks that it exited with 0. */
void check_child(pid_t child);

/* ---- The chain: three nested calls whose return addresses the thread records ---- */

enum { CHAIN_LENGTH = 3 };
void call_beneath_chain(void (*function)(void));
/* A return address of this thread's innermost chain; 0 is the innermost. */
void *chain_address(int index);
/* The index at which the whole chain appears among return addresses, or -1. */
int find_chain(void *const *frames, int count);
/* The index of an address, or -1. */
int find_frame(void *const *frames, int count, const void *address);

/* ---- Signals, stacks and threads ---- */

typedef void signal_handler(int number, siginfo_t *info, void *context);
/* The handler runs on the thread's signal stack, if it has one. */
void on_signal(int number, signal_handler *handler);
/* Gives this thread a guarded signal stack and returns its lowest address. */
char *use_signal_stack(size_t size);
/* The interrupted address, and stack pointer, in a handler's ucontext_t. */
void *context_ip(const void *context);
void *context_sp(const void *context);
/* The part of a ucontext_t that libunwind takes for a context. */
#ifdef __arm__
#define UNW_CONTEXT(context) ((void *)&((ucontext_t *)(context))->uc_mcontext.arm_r0)
#else
#define UNW_CONTEXT(context) ((void *)(context))
#endif

/* Interrupts this thread with SIGPROF, 100 microseconds after each call of `sample` ends. */
void start_sampling(void (*sample)(void *context));
void stop_sampling(void);

/* The most bytes of its caller's stack that a call of the library may take. */
int stack_limit(void);
/* Like memcpy, but AddressSanitizer does not mind the red zones in other frames. */
void copy_stack(void *into, const void *from, size_t size);
/* Read-write pages between inaccessible ones. `size` is a multiple of the page size. */
char *map_guarded(size_t size);
/* Runs `function` on a new thread, beneath a chain of its own. */
pthread_t start_thread(void (*function)(void));
void join_thread(pthread_t thread);

/* ---- The rest ---- */

/* Looks up a symbol in a shared object, loading it by a path such as "./relay.so". */
void *load_symbol(const char *path, const char *name, void **handle_or_null);
/* How often to repeat something: less often for another target, or under a slow tool. */
int rounds(int natively);
/* The next number of a seeded sequence. */
uint64_t next_random(uint64_t *state);

#ifdef __cplusplus
}
#endif

#endif
