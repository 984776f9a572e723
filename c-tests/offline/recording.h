/* What a profiler keeps of a process, beside what the process saw of itself. */
#ifndef RECORDING_H
#define RECORDING_H

#include "support.h"

#include <outwards.h>

enum { MOST_MAPPINGS = 64, MOST_FRAMES = 64, SAMPLE_COUNT = 200, MOST_STACK_BYTES = 64 << 10 };

struct recorded_mapping {
    uint64_t start, length, file_offset, is_code;
    uint64_t build_id_size, contents_size;
    uint8_t build_id[64];
    char path[1024];
    uint8_t *contents;
};

struct recorded_sample {
    /* In perf's numbering. */
    uint64_t mask, registers[64];
    uint64_t sp, stack_size;
    uint8_t *stack;
    uint64_t count, end;
    outwards_frame frames[MOST_FRAMES];
};

struct recording {
    uint64_t arch, abi, mapping_count;
    /* The program's come first. */
    struct recorded_mapping mappings[MOST_MAPPINGS];
    struct recorded_sample samples[SAMPLE_COUNT];
};

extern struct recording recording;

/* capture.c: samples this thread, which must be the main one and beneath a chain. */
void record(void);

/* replay.c */
outwards_mapping mapping_of(const struct recorded_mapping *recorded);
outwards_sample sample_of(const struct recorded_sample *recorded);
/* A space of the recording's mappings from index `first` on. */
outwards_space *recorded_space(uint32_t arch, const char *root, size_t first);
/* Checks that frames are the first of those that the process saw. */
void check_frames(const struct recorded_sample *recorded, const outwards_frame *frames, size_t count);
/* Checks that every sample unwinds to just what the process saw, through `busy_loop`. */
void check_samples(const outwards_space *space);

/* transfer.c: writes the recording to a file, or reads it, in a form that suits any host. */
void transfer(const char *path, bool is_writing);

#endif
