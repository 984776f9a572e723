/* What the library adds to its host's address space, locked memory and core file. */
#include "tracer.h"

#include <outwards.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

static long status_kb(const char *field)
{
    char line[256];
    long value = -1;
    FILE *file = fopen("/proc/self/status", "r");
    REQUIRE(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            value = atol(line + strlen(field));
    fclose(file);
    REQUIRE(value >= 0);
    return value;
}

/* The anonymous areas that the kernel would dump, and whether one of them holds `address`. */
static long dumped_kb(const void *address, bool *has_address)
{
    char line[512];
    unsigned long start = 0, end = 0, first, last, inode = 0;
    long total = 0, written = 0;
    FILE *file = fopen("/proc/self/smaps", "r");
    REQUIRE(file);
    while (fgets(line, sizeof line, file)) {
        if (sscanf(line, "%lx-%lx %*s %*s %*s %lu", &first, &last, &inode) == 3)
            start = first, end = last;
        sscanf(line, "Anonymous: %ld", &written);
        if (strncmp(line, "VmFlags:", 8) != 0 || strstr(line, " dd") || inode || !written)
            continue;
        total += (end - start) >> 10;
        if (start <= (uintptr_t)address && (uintptr_t)address < end)
            *has_address = true;
    }
    fclose(file);
    return total;
}

static void name_a_frame(void)
{
    outwards_frame frame = { (uintptr_t)chain_address(0), 0 };
    outwards_location location = { .size = sizeof location };
    CHECK_EQ(outwards_lookup(NULL, &frame, 0, &location), 0);
    CHECK_STR(location.function, "chain_middle");
}

/* With the 2.5 MiB of a C program and the library's 2, that is within the usual limit of 8. */
static void reports_and_traces_take_little(void)
{
    long before = status_kb("VmSize:");
    CHECK_EQ(outwards_report_on_signal(SIGSEGV), 0);
    for (int i = 0; i < 1000; i++)
        check_here();
    say("%ld KiB", status_kb("VmSize:") - before);
    CHECK(status_kb("VmSize:") - before <= 2560);
}

/* Leaves the process 128 KiB more to lock. The limit does not bind root. */
static void lock_future_memory(void)
{
    REQUIRE(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 128 << 10, 128 << 10 }) == 0 ||
            getuid() != 0);
    /* It would lose its right to the test's files, if it gave up more than this. */
    struct { uint32_t version, pid; } header = { 0x20080522, 0 };
    uint32_t sets[6];
    extern int capget(void *, void *), capset(void *, void *);
    REQUIRE(capget(&header, sets) == 0);
    sets[0] &= ~(1u << 14); /* CAP_IPC_LOCK */
    REQUIRE(capset(&header, sets) == 0 && mlockall(MCL_FUTURE) == 0);
}

static void locked_memory_is_left_to_the_host(void)
{
    status_kb("VmLck:");
    lock_future_memory();
    long locked = status_kb("VmLck:"), resident = status_kb("RssAnon:");
    CHECK_EQ(outwards_report_on_signal(SIGSEGV), 0);
    check_here();
    CHECK(status_kb("RssAnon:") - resident <= 512);
    name_a_frame();
    CHECK_EQ(status_kb("VmLck:"), locked);
}

static void crash_with_locked_memory(void)
{
    static char report[16 << 10];
    int output = memfd_create("report", 0), status;
    pid_t child = fork();
    if (child == 0) {
        REQUIRE(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) == 0);
        outwards_report_options options = { sizeof options, OUTWARDS_FORMAT_JSON, 0, NULL, output };
        CHECK_EQ(outwards_set_report_options(&options), 0);
        lock_future_memory();
        CHECK_EQ(outwards_report_on_signal(SIGSEGV), 0);
        raise(SIGSEGV);
        _exit(0);
    }
    REQUIRE(waitpid(child, &status, 0) == child && pread(output, report, sizeof report - 1, 0) >= 0);
    CHECK_EQ(status, SIGSEGV);
    CHECK(strstr(report, "\"crash_with_locked_memory\"") && strstr(report, "/footprint.c\""));
}

static void cores_stay_small(void)
{
    long before = dumped_kb(NULL, NULL);
    CHECK_EQ(outwards_report_on_signal(SIGSEGV), 0);
    for (int i = 0; i < 1000; i++)
        check_here();
    name_a_frame();
    say("%ld KiB", dumped_kb(NULL, NULL) - before);
    CHECK(dumped_kb(NULL, NULL) - before <= 256);
}

static void check_deep_frame(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    char frame[256 << 10];
    bool has_bottom = false, has_top = false;
    dumped_kb(memset(frame, 1, sizeof frame), &has_bottom);
    dumped_kb(frame + sizeof frame - 1, &has_top);
    CHECK(has_bottom && has_top);
}

static void cores_have_the_signal_stack(void)
{
    CHECK_EQ(outwards_report_on_signal(SIGSEGV), 0);
    on_signal(SIGUSR1, check_deep_frame);
    raise(SIGUSR1);
}

MAIN(CASE(reports_and_traces_take_little), CASE(locked_memory_is_left_to_the_host),
     CASE(crash_with_locked_memory), CASE(cores_stay_small), CASE(cores_have_the_signal_stack))
