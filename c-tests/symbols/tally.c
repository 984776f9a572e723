/* tally [STEP...]: runs the sample and counts what the library can say of its visits.
 *
 * A wrong answer fails, an absent one is not counted. The sample is linked in, or loaded by a step:
 *   load PATH | remove PATH | rename FROM TO | overwrite FROM TO | chdir PATH | unload
 *   run       prints "functions=N lines=N inlined=N", and the problem if there is one
 *   starved   the same without free descriptors
 *   unprivileged   gives up root's right to enter any folder
 *   orphan    goes on in another thread, once the main one has exited
 *   begin     looks up the first visit only
 *   survive   runs the sample, and accepts any answer */
#include <dlfcn.h>
#include <fcntl.h>
#include <outwards.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sample.h"
#include "support.h"

#pragma weak sample_run

static int functions, lines, inlined;
static const char *problem;
static bool any_answer;

static bool same_function(const char *got, const char *wanted)
{
    /* The compiler may add a suffix such as ".constprop.0". */
    return strcspn(got, ".") == strlen(wanted) && !strncmp(got, wanted, strlen(wanted));
}

static bool same_file(const char *got, const char *wanted)
{
    const char *name = strrchr(wanted, '/') ? strrchr(wanted, '/') : wanted;
    return got[0] == '/' && strlen(got) > strlen(name) && !strcmp(strchr(got, 0) - strlen(name), name);
}

static void check_line(const outwards_location *got, const struct place *place)
{
    CHECK_EQ(got->line, place->line);
    CHECK(same_file(got->file, place->file));
    CHECK(place->line >= 70000 || access(got->file, F_OK) == 0);
}

static NOINLINE void visit(const struct place *place)
{
    outwards_frame frame = { .address = (uintptr_t)RETURN_ADDRESS() };
    outwards_location got = { .size = sizeof got };
    size_t depth = 0;
    do {
        CHECK_EQ(outwards_lookup(NULL, &frame, depth, &got), OUTWARDS_OK);
        if (any_answer)
            continue;
        CHECK(place);
        if (got.file)
            check_line(&got, place);
        lines += depth == 0 && got.file;
        /* Without inlined calls, the innermost line goes with the outermost function. */
        while (!got.inlined && place->inlined_into)
            place = place->inlined_into;
        if (got.function && !same_function(got.function, place->function))
            CHECK_STR(got.function, place->function);
        *(got.inlined ? &inlined : &functions) += !!got.function;
        place = place->inlined_into;
        problem = got.problem ? got.problem : problem;
    } while (depth++, got.inlined);
}

static void run(void (*sample)(visitor *))
{
    functions = lines = inlined = 0;
    problem = NULL;
    sample(visit);
    printf("functions=%d lines=%d inlined=%d\n", functions, lines, inlined);
    if (problem)
        puts(problem);
}

static void run_starved(void (*sample)(visitor *))
{
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max }) == 0);
    run(sample);
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

/* Keeps the inode, as cp does. */
static void overwrite(const char *from, const char *to)
{
    char buffer[4096];
    int in = open(from, O_RDONLY), out = open(to, O_WRONLY | O_TRUNC);
    REQUIRE(in >= 0 && out >= 0);
    for (ssize_t length; (length = read(in, buffer, sizeof buffer)) > 0;)
        REQUIRE(write(out, buffer, length) == length);
    close(in);
    close(out);
}

static void visit_first_only(const struct place *place UNUSED)
{
    static bool done;
    outwards_frame frame = { .address = (uintptr_t)RETURN_ADDRESS() };
    outwards_location got = { .size = sizeof got };
    if (!done)
        CHECK_EQ(outwards_lookup(NULL, &frame, 0, &got), OUTWARDS_OK);
    done = true;
}

static void drop_capabilities(void)
{
    enum { VERSION_3 = 0x20080522 };
    uint32_t header[2] = { VERSION_3, 0 }, none[6] = { 0 };
    REQUIRE(syscall(SYS_capset, header, none) == 0);
}

static pthread_t main_thread;
static void take_steps(char **argv);

static void *outlive_main_thread(void *argv)
{
    REQUIRE(pthread_join(main_thread, NULL) == 0);
    /* The kernel wakes this thread before it lets go of the other's program. */
    for (int tries = 0; tries < 200 && access("/proc/self/exe", F_OK) == 0; tries++)
        usleep(1000);
    take_steps(argv);
    exit(0);
}

static void take_steps(char **argv)
{
    void (*sample)(visitor *) = sample_run;
    void *handle = NULL;
    for (const char *step; (step = *++argv);) {
        if (!strcmp(step, "load"))
            sample = (void (*)(visitor *))load_symbol(*++argv, "sample_run", &handle);
        else if (!strcmp(step, "unload"))
            REQUIRE(dlclose(handle) == 0);
        else if (!strcmp(step, "remove"))
            REQUIRE(unlink(*++argv) == 0);
        else if (!strcmp(step, "chdir"))
            REQUIRE(chdir(*++argv) == 0);
        else if (!strcmp(step, "rename"))
            REQUIRE(rename(argv[1], argv[2]) == 0), argv += 2;
        else if (!strcmp(step, "overwrite"))
            overwrite(argv[1], argv[2]), argv += 2;
        else if (!strcmp(step, "starved"))
            run_starved(sample);
        else if (!strcmp(step, "unprivileged"))
            drop_capabilities();
        else if (!strcmp(step, "orphan")) {
            pthread_t other;
            main_thread = pthread_self();
            REQUIRE(pthread_create(&other, NULL, outlive_main_thread, argv) == 0);
            syscall(SYS_exit, 0);
        } else if (!strcmp(step, "begin"))
            sample(visit_first_only);
        else
            any_answer = !strcmp(step, "survive"), run(sample);
    }
}

int main(int argc UNUSED, char **argv)
{
    take_steps(argv);
    return 0;
}
