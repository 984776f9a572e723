/* The first and the later lookups in perf maps of a thousand lines and of a million. */
#include "support.h"

#include <outwards.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

enum { TURNS = 3, BATCHES = 9, CALLS = 200000, SIZE = 160, SMALL = 1000, LARGE = 1000000 };

struct costs {
    double first, usual, anywhere, miss;
};

static uint64_t code;

static double cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static bool is_named(uint64_t address)
{
    outwards_location at = { .size = sizeof at };
    outwards_lookup(NULL, &(outwards_frame){ address, OUTWARDS_FRAME_EXACT }, 0, &at);
    return at.function;
}

/* Nanoseconds for a lookup at `offset` in one of `count` functions that lie `stride` apart. */
static double time_lookups(int count, int stride, int offset)
{
    double best = 1e18;
    for (int i = 0; i < count; i++)
        is_named(code + (uint64_t)i * stride * SIZE + offset);
    for (uint64_t batch = 0, seed = 1; batch < BATCHES; batch++) {
        double start = cpu_time();
        for (int i = 0; i < CALLS; i++)
            REQUIRE(is_named(code + next_random(&seed) % count * stride * SIZE + offset) == (offset < SIZE - 16));
        double each = (cpu_time() - start) / CALLS;
        best = each < best ? each : best;
    }
    return best;
}

static void keep_least(double *least, double cost)
{
    *least = *least && *least < cost ? *least : cost;
}

/* The lines are in no order, as when a runtime reuses its memory. */
static void measure(int lines, struct costs *least)
{
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    REQUIRE(map);
    for (uint64_t line = 0; line < (uint64_t)lines; line++) {
        int number = line * 7919 % lines;
        fprintf(map, "%llx %x JS:*function%d /srv/app/module%d.js:%d:17\n",
                (unsigned long long)code + (uint64_t)number * SIZE, SIZE - 16, number, number / 50, number % 900);
    }
    REQUIRE(fclose(map) == 0);
    double start = cpu_time();
    REQUIRE(is_named(code));
    keep_least(&least->first, (cpu_time() - start) / 1e6);
    keep_least(&least->usual, time_lookups(SMALL, lines / SMALL, 8));
    keep_least(&least->miss, time_lookups(SMALL, lines / SMALL, SIZE - 8));
    keep_least(&least->anywhere, time_lookups(lines, 1, 8));
    unlink(path);
}

static void print_row(const char *what, double small, double large)
{
    printf("| %s | %.0f ns | %.0f ns | %.1f |\n", what, small, large, large / small);
}

int main(void)
{
    code = (uintptr_t)mmap(NULL, (size_t)LARGE * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    struct costs *costs = mmap(NULL, 2 * sizeof *costs, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(code != (uintptr_t)MAP_FAILED && costs != MAP_FAILED);
    for (int turn = 0; turn < 2 * TURNS; turn++) {
        pid_t child = fork();
        if (child == 0) {
            measure(turn % 2 ? LARGE : SMALL, &costs[turn % 2]);
            _exit(0);
        }
        check_child(child);
    }
    puts("\n| In a perf map | Of 1,000 lines | Of 1,000,000 | Ratio |\n|---|--:|--:|--:|");
    printf("| The first lookup | %.1f ms | %.0f ms | |\n", costs[0].first, costs[1].first);
    print_row("A lookup of one of 1,000 functions", costs[0].usual, costs[1].usual);
    print_row("A miss beside one of them", costs[0].miss, costs[1].miss);
    print_row("A lookup of any function", costs[0].anywhere, costs[1].anywhere);
}
