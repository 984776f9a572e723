/* Times libdwfl's calls in the library that the argument names and in elfutils, taking turns. */
#include "../../c-tests/dwfl/api.h"

#include <stdio.h>
#include <time.h>

enum { DEPTH = 30, ROUNDS = 15, MOST = 1024 };

static struct api apis[2];
static Dwarf_Addr addresses[MOST];
static int count;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int record(Dwfl_Frame *frame, void *argument)
{
    struct api *api = argument;
    bool is_activation;
    api->frame_pc(frame, &addresses[count], &is_activation);
    addresses[count++] -= !is_activation;
    return DWARF_CB_OK;
}

static void trace(struct api *api)
{
    count = 0;
    CAPTURE_REGISTERS(api->registers);
    REQUIRE(api->getthread_frames(api->dwfl, ONLY_THREAD, record, api) == 0 && count > DEPTH);
}

static void name_and_line(struct api *api)
{
    int names = 0, lines = 0;
    for (int i = 0, line; i < count; i++) {
        Dwfl_Module *module = api->addrmodule(api->dwfl, addresses[i]);
        names += !!api->module_addrname(module, addresses[i]);
        Dwfl_Line *row = api->module_getsrc(module, addresses[i]);
        lines += !!api->lineinfo(row, NULL, &line, NULL, NULL, NULL);
    }
    REQUIRE(names > count / 2 && lines > count / 2);
}

/* What a crash handler or a logging call does each time. */
static void whole_session(struct api *api)
{
    struct api fresh = *api;
    report(&fresh, getpid());
    name_and_line(&fresh);
    fresh.end(fresh.dwfl);
}

static void measure(const char *title, void (*job)(struct api *))
{
    double best[2] = { 1e18, 1e18 };
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        struct api *api = &apis[turn % 2];
        double start = now();
        job(api);
        int repeats = 1 + 1e6 / (now() - start);
        start = now();
        for (int i = 0; i < repeats; i++)
            job(api);
        double each = (now() - start) / repeats / count;
        best[turn % 2] = each < best[turn % 2] ? each : best[turn % 2];
    }
    printf("%-36s%10.1f%12.1f%9.0fx\n", title, best[0], best[1], best[1] / best[0]);
}

static NOINLINE void measure_beneath(int depth)
{
    if (depth > 0)
        return measure_beneath(depth - 1);
    printf("%-36s%10s%12s%10s\n", "ns for each frame or address", "outwards", "libdw", "speed-up");
    measure("trace", trace);
    measure("warm name and line, of that trace", name_and_line);
    measure("new session and that trace's names", whole_session);

    Dwarf_Addr start, end;
    uint64_t seed = 1;
    Dwfl_Module *libc = apis->addrmodule(apis->dwfl, (uintptr_t)load_symbol("libc.so.6", "qsort", NULL));
    apis->module_info(libc, NULL, &start, &end, NULL, NULL, NULL, NULL);
    for (count = 0; count < 200; count += !!apis->module_getsrc(libc, addresses[count]))
        addresses[count] = start + next_random(&seed) % (end - start);
    measure("warm name and line, across libc", name_and_line);
}

int main(UNUSED int argc, char **argv)
{
    load_api(&apis[0], argv[1]);
    load_api(&apis[1], "libdw.so.1");
    for (int i = 0; i < 2; i++) {
        report(&apis[i], getpid());
        attach_to_own_memory(&apis[i]);
    }
    measure_beneath(DEPTH);
}
