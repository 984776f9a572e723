/* Writes a jitdump in the working folder, and maps it as runtimes do. */
#include "generated.h"

enum { LOAD, MOVE, DEBUG_INFO, UNWINDING_INFO = 4 };

static int dump;
static char dump_path[64];
static struct { uint8_t bytes[1024]; size_t size; } record;

static inline void put(const void *bytes, size_t size)
{
    memcpy(record.bytes + record.size, bytes, size);
    record.size += size;
}
#define PUT(type, ...) put((type[]){ __VA_ARGS__ }, sizeof (type[]){ __VA_ARGS__ })

static inline void flush(size_t count)
{
    REQUIRE(write(dump, record.bytes, count) == (ssize_t)count);
    memmove(record.bytes, record.bytes + count, record.size -= count);
}

static inline void begin(uint32_t kind, uint64_t time)
{
    PUT(uint32_t, kind, 0);
    PUT(uint64_t, time);
}

static inline void seal(void)
{
    memcpy(record.bytes + 4, &(uint32_t){ record.size }, 4);
}

static inline void end(void)
{
    seal();
    flush(record.size);
}

static inline void open_dump(void)
{
    snprintf(dump_path, sizeof dump_path, "./jit-%d.dump", getpid());
    dump = open(dump_path, O_RDWR | O_CREAT | O_TRUNC, 0600);
    PUT(uint32_t, 0x4a695444, 1, 40, 0, 0, getpid());
    PUT(uint64_t, 0, 0);
    flush(record.size);
    REQUIRE(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, dump, 0) != MAP_FAILED);
}

static inline void begin_load(uint64_t time, uint64_t start, uint64_t size, const char *name)
{
    static const char instructions[512];
    begin(LOAD, time);
    PUT(uint32_t, getpid(), getpid());
    PUT(uint64_t, start, start, size, time);
    put(name, strlen(name) + 1);
    put(instructions, size);
}

static inline void load(uint64_t time, uint64_t start, uint64_t size, const char *name)
{
    begin_load(time, start, size, name);
    end();
}

/* Lines 10, 20 and 30, at `first` and every 16 bytes from there. The last is in another file. */
static inline void describe_lines(uint64_t start, uint64_t first)
{
    static const char *const files[] = { "a.js", "\xff", "b.js" };
    begin(DEBUG_INFO, 0);
    PUT(uint64_t, start, COUNT(files));
    for (size_t i = 0; i < COUNT(files); i++) {
        PUT(uint64_t, first + 16 * i);
        PUT(uint32_t, 10 * (i + 1), 0);
        put(files[i], strlen(files[i]) + 1);
    }
    end();
}

static inline void describe_frame(uint64_t start, uint32_t size, uint8_t frame_size)
{
    static const uint8_t header[20] = { 1, 0x1b, 3, 0x3b };
    uint8_t table[TABLE_SIZE];
    make_table(table, start + (size + 7) / 8 * 8, start, size, frame_size);
    begin(UNWINDING_INFO, 0);
    PUT(uint64_t, sizeof table + sizeof header, sizeof header, sizeof table + sizeof header);
    put(table, sizeof table);
    put(header, sizeof header);
    end();
}
