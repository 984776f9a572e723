/* backtrace_symbols and backtrace_symbols_fd, against glibc's own in the same process. */
#include "support.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

char **__backtrace_symbols(void *const *, int);
void __backtrace_symbols_fd(void *const *, int, int);

static void *addresses[20000];
static int count;

static void add(uintptr_t address)
{
    if (count < (int)COUNT(addresses))
        addresses[count++] = (void *)address;
}

static int add_segments(struct dl_phdr_info *module, size_t size UNUSED, void *state)
{
    for (int at = 0; at < module->dlpi_phnum; at++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[at];
        for (int draws = 0; segment->p_type == PT_LOAD && draws < 200; draws++)
            add(module->dlpi_addr + segment->p_vaddr + next_random(state) % segment->p_memsz);
    }
    return 0;
}

static void gather(void)
{
    uint64_t state = 1;
    count = backtrace(addresses, 50);
    add(0);
    add(-1);
    add((uintptr_t)&state);
    add((uintptr_t)puts);
    add((uintptr_t)stdout);
    add((uintptr_t)load_symbol("./hidden.so", "call_back", NULL));
    dl_iterate_phdr(add_segments, &state);
}

static void *glibcs(const char *name)
{
    void *function = dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), name);
    REQUIRE(function && function != dlsym(RTLD_DEFAULT, name));
    return function;
}

static void strings_are_glibcs(void)
{
    gather();
    char **(*theirs)(void *const *, int) = glibcs("backtrace_symbols");
    char **expected = theirs(addresses, count), **lines = backtrace_symbols(addresses, count);
    for (int at = 0; at < count; at++)
        CHECK_STR(lines[at], expected[at]);
    free(lines);
    CHECK_STR(__backtrace_symbols(addresses, 1)[0], expected[0]);
    free(backtrace_symbols(addresses, 0));
}

static FILE *written_by(void (*write_lines)(void *const *, int, int))
{
    FILE *file = tmpfile();
    write_lines(addresses, count, fileno(file));
    rewind(file);
    return file;
}

static void written_lines_are_glibcs(void)
{
    gather();
    FILE *theirs = written_by(glibcs("backtrace_symbols_fd"));
    FILE *ours[] = { written_by(backtrace_symbols_fd), written_by(__backtrace_symbols_fd) };
    char line[4096], expected[4096];
    while (fgets(expected, sizeof expected, theirs))
        for (size_t at = 0; at < COUNT(ours); at++)
            CHECK_STR(fgets(line, sizeof line, ours[at]), expected);
    CHECK_EQ(fgetc(ours[0]), EOF);
}

NOINLINE static void names_are_full(void)
{
    char place[200];
    setenv("OUTWARDS_NAMES", " Full ", 1);
    count = backtrace(addresses, 1), snprintf(place, sizeof place, "] at %s:%d", __FILE__, __LINE__);
    char *line = backtrace_symbols(addresses, count)[0];
    CHECK(strstr(line, "(names_are_full+0x"));
    CHECK_STR(strchr(line, ']'), place);
}

static void follows_the_programs_name(void)
{
    count = backtrace(addresses, 1);
    memset(program_invocation_name, 'x', 3);
    CHECK(!strncmp(backtrace_symbols(addresses, 1)[0], "xxx", 3));
}

static void warm_lines_make_no_system_call(void)
{
    count = backtrace(addresses, 50);
#if __GLIBC_MINOR__ >= 35 /* Older ones need a probe of a later module. */
    add((uintptr_t)load_symbol("./hidden.so", "call_back", NULL));
#endif
    FILE *file = written_by(backtrace_symbols_fd);
    free(backtrace_symbols(addresses, count));
    pid_t child = fork();
    if (!child) {
        struct sock_filter code[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
        REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT(code), code }) == 0);
        backtrace_symbols_fd(addresses, count, fileno(file));
        _exit(!backtrace_symbols(addresses, count));
    }
    check_child(child);
}

MAIN(CASE(strings_are_glibcs), CASE(written_lines_are_glibcs), CASE(names_are_full),
     CASE(follows_the_programs_name), CASE(warm_lines_make_no_system_call))
