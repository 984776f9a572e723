/* What the tests of generated code share. */
#pragma once

#include "support.h"

#include <fcntl.h>
#include <inttypes.h>
#include <outwards.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* Executable memory that belongs to no module. */
static inline uint64_t map_code(size_t size)
{
    void *code = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(code != MAP_FAILED);
    return (uintptr_t)code;
}

static inline outwards_location locate_frame(const outwards_space *space, outwards_frame frame, size_t depth)
{
    outwards_location at = { .size = sizeof at };
    REQUIRE(outwards_lookup(space, &frame, depth, &at) == OUTWARDS_OK);
    return at;
}

static inline outwards_location locate(const outwards_space *space, uint64_t address)
{
    return locate_frame(space, (outwards_frame){ address, OUTWARDS_FRAME_EXACT }, 0);
}

static inline const char *or_none(const char *text)
{
    return text ? text : "(none)";
}

#define CHECK_NAME(space, address, name) CHECK_STR(or_none(locate(space, address).function), name)
#define CHECK_PROBLEM(space, address, words) CHECK(strstr(or_none(locate(space, address).problem), words))

static inline outwards_space *new_space(uint32_t arch)
{
    outwards_space *space;
    REQUIRE(outwards_space_create(arch, NULL, &space) == OUTWARDS_OK);
    return space;
}

/* A child that runs `prepare` and then waits to be killed. */
static inline pid_t start_child(void (*prepare)(void))
{
    int ready[2];
    REQUIRE(pipe(ready) == 0);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        prepare();
        REQUIRE(write(ready[1], "", 1) == 1);
        for (;;)
            pause();
    }
    close(ready[1]);
    REQUIRE(read(ready[0], &(char){ 0 }, 1) == 1 && close(ready[0]) == 0);
    return child;
}

/* ---- A walk through x86-64 code that nobody has the instructions of ---- */

enum { TABLE_SIZE = 40 };

static inline void put_little(uint8_t *into, uint64_t value, int size)
{
    for (int i = 0; i < size; i++)
        into[i] = value >> 8 * i;
}

/* An .eh_frame at `address`, by which the code keeps `frame_size` bytes with its return address. */
static inline void make_table(uint8_t *table, uint64_t address, uint64_t code, uint32_t size, uint8_t frame_size)
{
    const uint8_t bytes[TABLE_SIZE] = { 16, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, frame_size,
                                        16, 0, 0, 0, 24, 0, 0, 0, [36] = 0, 0x90, 1, 0 };
    memcpy(table, bytes, sizeof bytes);
    put_little(table + 28, code - (address + 28), 4);
    put_little(table + 32, size, 4);
}

/* Walks from `ip` with a stack whose word n is `first_word + n`, and gives the first two frames. */
static inline void walk_sample(const outwards_space *space, uint64_t ip, uint64_t first_word, uint64_t time,
                               outwards_frame frames[2])
{
    enum { RSP = 7, RIP = 16, STACK = 0x7000000 };
    uint8_t stack[128];
    for (size_t i = 0; i < sizeof stack / 8; i++)
        put_little(stack + 8 * i, first_word + i, 8);
    outwards_registers registers = { .mask = 1 << RSP | 1 << RIP, .values = { [RSP] = STACK, [RIP] = ip } };
    outwards_walk_options options = { .size = sizeof options, .stack_start = STACK, .time = time,
                                      .stack_end = STACK + sizeof stack, .stack_copy = stack };
    size_t count;
    memset(frames, 0, 2 * sizeof *frames);
    REQUIRE(outwards_trace_registers(space, &registers, &options, frames, 2, &count) >= 0);
}

static inline void add_mapping(outwards_space *space, uint64_t start, uint64_t length, const char *path)
{
    outwards_mapping mapping = { .size = sizeof mapping, .start = start, .length = length, .path = path };
    CHECK_EQ(outwards_space_add_mapping(space, &mapping), OUTWARDS_OK);
}
