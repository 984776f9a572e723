/* The library reaches the kernel through the C library's `syscall`, which this file replaces. */
#include "failing.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

struct plan {
    int error;
    /* Whether all later calls fail too. */
    bool goes_on;
    /* Whether the library must take the error for one that passes. */
    bool passes;
};

static const struct plan call_plans[] = {
    { ENOMEM, false, true }, { EINTR, false, true },  { ENOMEM, true, true },
    { EPERM, false, false }, { EINVAL, true, false },
};
static const struct plan allocation_plans[] = { { ENOMEM, false, true }, { ENOMEM, true, true } };

/* Shared by all processes of a case. */
static struct {
    _Atomic long seen, failed_call;
    bool has_refused_mask;
    struct answer {
        char topic[48];
        size_t size;
        char bytes[4096];
    } answers[64];
} *shared;

static const struct plan *plan;
static long first_failure;
static volatile bool is_armed;
static bool is_first_round, has_excuse;

static bool fails_allocations(void)
{
    return getenv("FAIL_ALLOCATIONS");
}

/* The length of the new memory that a call asks for, or 0. */
static size_t memory_wanted(long number, const long *arguments)
{
#ifdef SYS_mmap2
    bool is_mmap = number == SYS_mmap2;
#else
    bool is_mmap = number == SYS_mmap;
#endif
#ifdef __s390x__
    if (is_mmap)
        arguments = (const long *)arguments[0];
#endif
    if (is_mmap && arguments[3] & MAP_ANONYMOUS)
        return arguments[1];
    return number == SYS_mremap ? arguments[2] : 0;
}

static int error_for(long number, const long *arguments)
{
    /* The C library's debug file would make each round slow, on some machines. */
    if (number == SYS_openat && strncmp((const char *)arguments[1], "/usr/lib/debug/", 15) == 0)
        return ENOENT;
    if (fails_allocations()) {
        size_t size = memory_wanted(number, arguments);
        if (size == 0)
            return 0;
        /* A heap that is denied its arenas maps each block by itself. */
        if (size % (64 << 10) == 0 && size <= 192 << 10)
            return ENOMEM;
    }
    if (!is_armed)
        return 0;
    long index = shared->seen++;
    if (index == first_failure)
        shared->failed_call = number;
    if (index < first_failure || (index > first_failure && !plan->goes_on))
        return 0;
    /* Only a seccomp filter makes this one fail, and that does not pass. */
    if (number == SYS_rt_sigprocmask) {
        if (plan->passes)
            return 0;
        shared->has_refused_mask = true;
    }
    return plan->error;
}

long syscall(long number, ...)
{
    static long (*real)(long, ...);
    if (!real)
        real = dlsym(RTLD_NEXT, "syscall");
    long a[6];
    va_list list;
    va_start(list, number);
    for (size_t i = 0; i < COUNT(a); i++)
        a[i] = va_arg(list, long);
    va_end(list);
    int error = error_for(number, a);
    /* Linux releases a descriptor even when `close` fails. */
    long result = error && number != SYS_close ? -1 : real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    return error ? (errno = error, -1) : result;
}

static uint64_t open_descriptors(void)
{
    uint64_t open = 0;
    for (int descriptor = 0; descriptor < 64; descriptor++)
        open |= (uint64_t)(fcntl(descriptor, F_GETFD) != -1) << descriptor;
    return open;
}

static void run_round(void (*work)(void))
{
    uint64_t descriptors = open_descriptors();
    sigset_t before, after;
    sigprocmask(SIG_BLOCK, NULL, &before);
    /* One call site serves both runs, so their traces are the same. */
    for (volatile int run = 0; run < 2; run++) {
        is_armed = run == 0;
        has_excuse = !is_first_round && (is_armed || !plan->passes);
        call_beneath_chain(work);
        is_armed = is_first_round = false;
        CHECK_EQ(open_descriptors(), descriptors);
        sigprocmask(SIG_SETMASK, &before, &after);
        if (!was_probe_refused())
            CHECK_EQ(sigismember(&after, SIGALRM), 0);
    }
}

void fail_each(void (*work)(void))
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(shared != MAP_FAILED);
    const struct plan *plans = fails_allocations() ? allocation_plans : call_plans;
    long plan_count = fails_allocations() ? COUNT(allocation_plans) : COUNT(call_plans);
    long total = 0;
    for (volatile long round = -1; round < total * plan_count; round++) {
        is_first_round = round < 0;
        plan = &plans[is_first_round ? 0 : round / total];
        first_failure = is_first_round ? INT32_MAX : round % total;
        /* Allocations are many, and the lasting failures of neighbours differ little. */
        if (fails_allocations() && plan->goes_on && first_failure % 8 != 0)
            continue;
        shared->seen = shared->has_refused_mask = 0;
        pid_t child = fork();
        if (child == 0) {
            run_round(work);
            _exit(0);
        }
        int status;
        REQUIRE(waitpid(child, &status, 0) == child);
        if (status != 0)
            say("with error %d %s step %ld (system call %ld)", plan->error,
                plan->goes_on ? "from" : "at", first_failure, (long)shared->failed_call);
        CHECK_EQ(status, 0);
        if (is_first_round)
            total = shared->seen;
    }
    CHECK(total > 0 || fails_allocations());
    printf("%ld\n", total);
}

bool must_succeed(void)
{
    return !has_excuse;
}

bool was_probe_refused(void)
{
    return shared->has_refused_mask;
}

bool succeeded(int status)
{
    if (status > 0 || must_succeed())
        CHECK_EQ(status, 0);
    return status == 0;
}

static const struct answer *right_answer(const char *topic, int number, const void *bytes, size_t size)
{
    struct answer *answer = shared->answers;
    char full[sizeof answer->topic];
    snprintf(full, sizeof full, "%s %d", topic, number);
    while (*answer->topic && strcmp(answer->topic, full) != 0)
        REQUIRE(++answer < shared->answers + COUNT(shared->answers));
    if (is_first_round) {
        REQUIRE(size < sizeof answer->bytes);
        strcpy(answer->topic, full);
        memcpy(answer->bytes, bytes, answer->size = size);
    }
    return answer;
}

void check_answer(const char *topic, int number, const void *bytes, size_t size)
{
    const struct answer *right = right_answer(topic, number, bytes, size);
    bool is_right = (size == right->size || (size < right->size && has_excuse)) &&
                    memcmp(bytes, right->bytes, size) == 0;
    if (!is_right)
        say("%s %d: got %zu bytes of %zu", topic, number, size, right->size);
    CHECK(is_right);
}

const char *check_report(const char *topic, int file)
{
    static const char *const keys[] = { "\"address\":", "\"function\":", "\"line\":" };
    static char json[64 << 10], fields[4096];
    ssize_t size = pread(file, json, sizeof json - 1, 0);
    REQUIRE(size >= 0 && ftruncate(file, 0) == 0 && lseek(file, 0, SEEK_SET) == 0);
    json[size] = 0;
    char *end = fields;
    *end = 0;
    for (const char *at = json; *at; at++)
        for (size_t i = 0; *at == '"' && i < COUNT(keys); i++) {
            int length = strcspn(at, ",}");
            if (strncmp(at, keys[i], strlen(keys[i])) != 0 || !at[length])
                continue;
            REQUIRE(end + length + 2 < fields + sizeof fields);
            char *field = end;
            end += sprintf(field, "%.*s,", length, at);
            if (has_excuse && !was_probe_refused() && !strstr(right_answer(topic, 0, NULL, 0)->bytes, field))
                CHECK_STR(field, "one of the right report's fields");
        }
    if (must_succeed())
        CHECK_STR(fields, right_answer(topic, 0, fields, end - fields)->bytes);
    return json;
}
