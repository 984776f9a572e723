/* Traces, names and reports of this process, while the library's calls fail. */
#include "failing.h"

#include <errno.h>
#include <outwards.h>
#include <outwards/libdw.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#ifdef __x86_64__
#define UNW_LOCAL_ONLY
#include "../libgcc/table.h"
#include <libunwind.h>
#include <unwind.h>
#endif

int backtrace(void **frames, int capacity);
void backtrace_symbols_fd(void *const *frames, int count, int descriptor);

enum { CAPACITY = 32 };

static void (*library_relay)(void (*callback)(void *relay_return));
static void (*action)(void);
static int output;

static void act(UNUSED void *relay_return)
{
    action();
}

static void cross_library(void)
{
    library_relay(act);
}

static void fail_each_beneath(const char *library, void (*function)(void))
{
    library_relay = load_symbol(library, "relay", NULL);
    action = function;
    REQUIRE((output = memfd_create("output", 0)) >= 0);
    fail_each(cross_library);
}

static void check_trace(const char *topic, void **frames, int count)
{
    check_answer(topic, 0, frames, count * sizeof *frames);
    CHECK(!must_succeed() || find_chain(frames, count) > 0);
}

static void take_traces(void)
{
    void *frames[CAPACITY];
    errno = EDOM;
    int count = backtrace(frames, CAPACITY);
    CHECK_EQ(errno, EDOM);
    check_trace("backtrace", frames, count);

    outwards_cursor cursor;
    outwards_frame frame;
    CHECK_EQ(outwards_cursor_init(&cursor, NULL), 0);
    for (count = 0; count < CAPACITY && outwards_cursor_next(&cursor, &frame) == 0; count++)
        frames[count] = (void *)(uintptr_t)frame.address;
    check_trace("cursor", frames, count);

    LibdwSession *session = libdwPoolTake();
    Backtrace *trace = libdwGetBacktrace(session);
    if (succeeded(-!trace))
        check_answer("libdw", 0, (char *)trace->last + offsetof(BacktraceChunk, frames),
                     trace->n_frames * sizeof(void *));
    backtraceFree(trace);
    libdwPoolRelease(session);
}

static void trace_in_handler(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    take_traces();
}

static void raise_signal(void)
{
    raise(SIGUSR1);
}

static void traces_by_debug_frame(void)
{
    fail_each_beneath("./debug_frame.so", take_traces);
}

static void traces_without_tables(void)
{
    fail_each_beneath("./no_tables.so", take_traces);
}

static void traces_on_a_signal_stack(void)
{
    use_signal_stack(64 << 10);
    on_signal(SIGUSR1, trace_in_handler);
    fail_each_beneath("./no_header.so", raise_signal);
}

static char *forbidden;

static void trace_wild_stack(void)
{
    outwards_registers registers = { .mask = 15ULL << OUTWARDS_REGISTER_LINK };
    registers.values[OUTWARDS_REGISTER_IP] = (uintptr_t)chain_address(0);
    registers.values[OUTWARDS_REGISTER_SP] = (uintptr_t)forbidden;
    registers.values[OUTWARDS_REGISTER_FP] = (uintptr_t)forbidden;
    outwards_frame frames[CAPACITY];
    size_t count;
    CHECK(outwards_trace_registers(NULL, &registers, NULL, frames, CAPACITY, &count) > 0);
    CHECK_EQ(count, 1);
}

static void traces_of_a_wild_stack(void)
{
    forbidden = map_guarded(64 << 10) + (64 << 10);
    fail_each(trace_wild_stack);
}

static void look_up(void)
{
    outwards_frame frame = { (uintptr_t)CODE(library_relay), OUTWARDS_FRAME_EXACT };
    outwards_location location = { .size = sizeof location };
    errno = EDOM;
    int status = outwards_lookup(NULL, &frame, 0, &location);
    CHECK_EQ(errno, EDOM);
    if (!succeeded(status))
        return;
    if (location.function || must_succeed())
        CHECK_STR(location.function, "relay");
    if (location.line || must_succeed()) {
        CHECK(location.file && strstr(location.file, "/relay.c"));
        check_answer("line", 0, &location.line, sizeof location.line);
    }
}

static void names_from_a_compressed_debug_file(void)
{
    fail_each_beneath("./stripped.so", look_up);
}

static void names_from_split_dwarf(void)
{
    fail_each_beneath("./split.so", look_up);
}

static void print(void)
{
    outwards_frame frames[3];
    size_t count;
    int end = outwards_trace(NULL, frames, COUNT(frames), &count);
    outwards_print_options options = { sizeof options, OUTWARDS_FORMAT_JSON, 0 };
    bool is_printed = succeeded(outwards_print(NULL, frames, count, end, &options, output));
    const char *json = check_report("trace", output);
    CHECK(!is_printed || strstr(json, "}\n"));
    CHECK(!must_succeed() || strstr(json, "\"function\":\"relay\""));

    succeeded(outwards_print(NULL, frames, count, end, NULL, output));
    backtrace_symbols_fd((void *[]){ chain_address(0) }, 1, output);
    CHECK(strstr(check_report("text", output), " relay") || !must_succeed());
}

static void printing(void)
{
    fail_each_beneath("./debug_frame.so", print);
}

static void turn_on_reports(int number, uint32_t flags)
{
    outwards_report_options options = { sizeof options, OUTWARDS_FORMAT_JSON, flags, NULL, output };
    if (succeeded(outwards_set_report_options(&options)) && succeeded(outwards_report_on_signal(number)))
        return;
    signal(number, number == SIGSEGV ? SIG_DFL : SIG_IGN);
}

static void crash(void)
{
    pid_t child = fork();
    if (child == 0) {
        turn_on_reports(SIGSEGV, 0);
        *(volatile char *)forbidden = 0;
        _exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    CHECK_EQ(status, SIGSEGV);
    CHECK(strstr(check_report("crash", output), "\"function\":\"relay\"") || !must_succeed());
}

static void crash_report(void)
{
    REQUIRE(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) == 0);
    forbidden = map_guarded(64 << 10) - 1;
    fail_each_beneath("./no_tables.so", crash);
}

static volatile bool should_spin;
static pthread_barrier_t started;

static void idle(void)
{
    pthread_barrier_wait(&started);
    while (should_spin)
        usleep(100);
}

/* Where the other thread is found varies, so only the report's form is checked. */
static void report_threads(void)
{
    char json[16 << 10] = "";
    pthread_barrier_init(&started, NULL, 2);
    should_spin = true;
    pthread_t other = start_thread(idle);
    pthread_barrier_wait(&started);
    turn_on_reports(SIGUSR2, OUTWARDS_REPORT_ALL_THREADS);
    raise(SIGUSR2);
    should_spin = false;
    join_thread(other);
    REQUIRE(pread(output, json, sizeof json - 1, 0) >= 0);
    REQUIRE(ftruncate(output, 0) == 0 && lseek(output, 0, SEEK_SET) == 0);
    CHECK(!must_succeed() || (strstr(json, "\"report_threads\"") && strstr(json, "\"idle\"")));
}

static void report_of_all_threads(void)
{
    fail_each_beneath("./no_tables.so", report_threads);
}

#ifdef __x86_64__
static char *generated, *table;

static void register_code(void)
{
    outwards_code code = { sizeof code, "generated", (uintptr_t)generated, RELAY_SIZE, .eh_frame = table };
    outwards_registration *registration = NULL;
    outwards_location location = { .size = sizeof location };
    succeeded(outwards_register_code(&code, &registration));
    ((relay *)generated)(take_traces);
    if (succeeded(outwards_lookup(NULL, &(outwards_frame){ code.start + 1, 0 }, 0, &location)) && must_succeed())
        CHECK_STR(location.function, "generated");
    outwards_unregister_code(registration);
    /* The code may be freed now, so its name must be gone whatever failed. */
    if (succeeded(outwards_lookup(NULL, &(outwards_frame){ code.start + 1, 0 }, 0, &location)))
        CHECK(!location.function);
}

static void register_frame(void)
{
    __register_frame(table);
    ((relay *)generated)(take_traces);
    __deregister_frame(table);
}

static void fail_each_registration(void (*work)(void))
{
    generated = emit_relays(3);
    table = describe_relays((uintptr_t)generated, 3, ABSOLUTE);
    fail_each(work);
}

static void native_registration(void)
{
    fail_each_registration(register_code);
}

static void libgcc_registration(void)
{
    load_symbol("libgcc_s.so.1", "__register_frame", NULL);
    fail_each_registration(register_frame);
}

static void step(void)
{
    unw_context_t context;
    unw_cursor_t cursor;
    void *frames[CAPACITY];
    int count = 0;
    unw_getcontext(&context);
    CHECK_EQ(unw_init_local(&cursor, &context), 0);
    do {
        char name[64];
        unw_proc_info_t info;
        CHECK_EQ(unw_get_reg(&cursor, UNW_REG_IP, (unw_word_t *)&frames[count]), 0);
        if (count < 3 && succeeded(unw_get_proc_name(&cursor, name, sizeof name, NULL)))
            check_answer("name", count, name, strlen(name) + 1);
        if (count < 2 && succeeded(unw_get_proc_info(&cursor, &info)))
            CHECK_PTR(info.start_ip, count ? (void *)act : (void *)step);
    } while (++count < CAPACITY && unw_step(&cursor) > 0);
    check_trace("unw_step", frames, count);
}

static void libunwind(void)
{
    fail_each_beneath("./debug_frame.so", step);
}

#define X86_64_CASES CASE(native_registration), CASE(libgcc_registration), CASE(libunwind)
#else
#define X86_64_CASES
#endif

MAIN(CASE(traces_by_debug_frame), CASE(traces_without_tables), CASE(traces_on_a_signal_stack),
     CASE(traces_of_a_wild_stack), CASE(names_from_a_compressed_debug_file),
     CASE(names_from_split_dwarf), CASE(printing), CASE(crash_report), CASE(report_of_all_threads),
     X86_64_CASES)
