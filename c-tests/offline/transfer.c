/* A recording as a file. Numbers are written with their low byte first. */
#include "recording.h"

#include <stdio.h>

static FILE *file;
static bool writes;

static void bytes(void *start, size_t size)
{
    REQUIRE((writes ? fwrite(start, 1, size, file) : fread(start, 1, size, file)) == size);
}

static void number(uint64_t *value)
{
    uint64_t result = 0;
    for (int shift = 0; shift < 64; shift += 8) {
        uint8_t byte = *value >> shift;
        bytes(&byte, 1);
        result |= (uint64_t)byte << shift;
    }
    *value = result;
}

static void block(uint8_t **start, uint64_t *size)
{
    number(size);
    if (*size && !writes)
        REQUIRE(*start = malloc(*size));
    if (*size)
        bytes(*start, *size);
}

void transfer(const char *path, bool is_writing)
{
    writes = is_writing;
    REQUIRE(file = fopen(path, writes ? "w" : "r"));
    number(&recording.arch), number(&recording.abi), number(&recording.mapping_count);
    for (size_t i = 0; i < recording.mapping_count; i++) {
        struct recorded_mapping *mapping = &recording.mappings[i];
        number(&mapping->start), number(&mapping->length), number(&mapping->file_offset);
        number(&mapping->build_id_size);
        bytes(mapping->build_id, sizeof mapping->build_id);
        bytes(mapping->path, sizeof mapping->path);
        block(&mapping->contents, &mapping->contents_size);
    }
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        struct recorded_sample *sample = &recording.samples[i];
        number(&sample->mask), number(&sample->count), number(&sample->end);
        for (size_t j = 0; j < COUNT(sample->registers); j++)
            number(&sample->registers[j]);
        for (size_t j = 0; j < sample->count; j++)
            number(&sample->frames[j].address), number(&sample->frames[j].flags);
        block(&sample->stack, &sample->stack_size);
    }
    REQUIRE(fclose(file) == 0);
}
