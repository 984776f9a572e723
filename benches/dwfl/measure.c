/* Times libdwfl's calls in the library that the argument names, before and after libdw is loaded,
 * and in libdw. */
#include "../../c-tests/dwfl/api.h"

#include <stdio.h>
#include <time.h>

enum { DEPTH = 30, ROUNDS = 15, MOST = 1024 };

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
    begin(&fresh);
    report(&fresh, getpid());
    name_and_line(&fresh);
    fresh.end(fresh.dwfl);
}

static double measure(struct api *api, void (*job)(struct api *))
{
    double best = 1e18;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        job(api);
        int repeats = 1 + 1e6 / (now() - start);
        start = now();
        for (int i = 0; i < repeats; i++)
            job(api);
        double each = (now() - start) / repeats / count;
        best = each < best ? each : best;
    }
    return best;
}

static const char *const titles[] = {
    "trace",
    "warm name and line, of that trace",
    "new session and that trace's names",
    "warm name and line, across libc",
};

static NOINLINE void measure_beneath(int depth, struct api *api, double *times)
{
    if (depth > 0)
        return measure_beneath(depth - 1, api, times);
    times[0] = measure(api, trace);
    times[1] = measure(api, name_and_line);
    times[2] = measure(api, whole_session);

    Dwarf_Addr start, end;
    uint64_t seed = 1;
    Dwfl_Module *libc = api->addrmodule(api->dwfl, (uintptr_t)load_symbol("libc.so.6", "qsort", NULL));
    api->module_info(libc, NULL, &start, &end, NULL, NULL, NULL, NULL);
    for (count = 0; count < 200; count += !!api->module_getsrc(libc, addresses[count]))
        addresses[count] = start + next_random(&seed) % (end - start);
    times[3] = measure(api, name_and_line);
}

int main(UNUSED int argc, char **argv)
{
    enum { ALONE, LIBDW, BESIDE, WAYS };
    static struct api apis[WAYS];
    double times[WAYS][COUNT(titles)];
    for (int way = 0; way < WAYS; way++) {
        load_api(&apis[way], way == LIBDW ? "libdw.so.1" : argv[1]);
        begin(&apis[way]);
        report(&apis[way], getpid());
        attach_to_own_memory(&apis[way]);
        measure_beneath(DEPTH, &apis[way], times[way]);
    }
    printf("%-36s%12s%22s%22s\n", "ns for each frame or address", "libdw", "beside libdw", "alone");
    for (size_t i = 0; i < COUNT(titles); i++)
        printf("%-36s%12.0f%12.0f%9.1fx%12.0f%9.0fx\n", titles[i], times[LIBDW][i], times[BESIDE][i],
               times[LIBDW][i] / times[BESIDE][i], times[ALONE][i], times[LIBDW][i] / times[ALONE][i]);
}
