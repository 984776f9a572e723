/* Unwinds a recording. */
#include "recording.h"

struct recording recording;

outwards_mapping mapping_of(const struct recorded_mapping *recorded)
{
    return (outwards_mapping){
        .size = sizeof(outwards_mapping),
        .start = recorded->start, .length = recorded->length, .file_offset = recorded->file_offset,
        .path = recorded->path,
        .build_id = recorded->build_id, .build_id_size = recorded->build_id_size,
        .contents = recorded->contents, .contents_size = recorded->contents_size,
    };
}

outwards_sample sample_of(const struct recorded_sample *recorded)
{
    return (outwards_sample){
        .size = sizeof(outwards_sample),
        .abi = recording.abi, .mask = recorded->mask, .registers = recorded->registers,
        .stack = recorded->stack, .stack_size = recorded->stack_size,
    };
}

outwards_space *recorded_space(uint32_t arch, const char *root, size_t first)
{
    outwards_space *space;
    outwards_space_options options = { .size = sizeof options, .root = root };
    CHECK_EQ(outwards_space_create(arch, &options, &space), OUTWARDS_OK);
    for (size_t i = first; i < recording.mapping_count; i++) {
        outwards_mapping mapping = mapping_of(&recording.mappings[i]);
        CHECK_EQ(outwards_space_add_mapping(space, &mapping), OUTWARDS_OK);
    }
    return space;
}

void check_frames(const struct recorded_sample *recorded, const outwards_frame *frames, size_t count)
{
    CHECK(count <= recorded->count);
    for (size_t i = 0; i < count; i++) {
        CHECK_EQ(frames[i].address, recorded->frames[i].address);
        CHECK_EQ(frames[i].flags, recorded->frames[i].flags);
    }
}

void check_samples(const outwards_space *space)
{
    for (const struct recorded_sample *recorded = recording.samples; recorded < recording.samples + SAMPLE_COUNT; recorded++) {
        outwards_sample sample = sample_of(recorded);
        outwards_frame frames[MOST_FRAMES];
        size_t count, busy_frames = 0;
        int end = outwards_trace_sample(space, &sample, NULL, frames, MOST_FRAMES, &count);
        check_frames(recorded, frames, count);
        if ((uint64_t)end != recorded->end)
            outwards_print(space, frames, count, end, NULL, STDERR_FILENO);
        CHECK_EQ(end, recorded->end);
        CHECK_EQ(count, recorded->count);
        for (size_t i = 0; i < count; i++) {
            outwards_location at = { .size = sizeof at };
            CHECK_EQ(outwards_lookup(space, &frames[i], 0, &at), OUTWARDS_OK);
            busy_frames += at.function && strcmp(at.function, "busy_loop") == 0;
        }
        CHECK_EQ(busy_frames, 1);
    }
}
