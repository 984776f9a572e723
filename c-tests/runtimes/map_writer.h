/* Writes this process's perf map, which goes when the process exits. */
#include "generated.h"

#include <stdarg.h>

static inline const char *map_of(pid_t pid)
{
    static __thread char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", pid);
    return path;
}

static inline void remove_map(void)
{
    unlink(map_of(getpid()));
}

static inline __attribute__((format(printf, 1, 2))) void append(const char *format, ...)
{
    static pid_t writer;
    if (writer != getpid()) {
        writer = getpid();
        remove_map();
        atexit(remove_map);
    }
    FILE *map = fopen(map_of(writer), "a");
    REQUIRE(map);
    va_list list;
    va_start(list, format);
    vfprintf(map, format, list);
    va_end(list);
    REQUIRE(fclose(map) == 0);
}

static inline void publish(uint64_t start, uint64_t size, const char *name)
{
    append("%" PRIx64 " %" PRIx64 " %s\n", start, size, name);
}
