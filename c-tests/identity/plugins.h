/* Copies, loads and names the builds of plugin.c. Each case works in a folder of its own, and finds
 * the builds in the one above. */
#include "support.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <outwards.h>
#include <stdio.h>
#include <sys/stat.h>

static inline void enter_new_folder(void)
{
    char folder[] = "case-XXXXXX";
    REQUIRE(mkdtemp(folder) && chdir(folder) == 0);
}

/* As cp does: a file that exists is emptied, and keeps its inode. */
static inline void copy_file(const char *from, const char *to)
{
    static char bytes[1 << 20];
    int in = open(from, O_RDONLY), out = open(to, O_WRONLY | O_CREAT | O_TRUNC, 0700);
    ssize_t size = read(in, bytes, sizeof bytes);
    REQUIRE(size > 0 && size < (ssize_t)sizeof bytes && write(out, bytes, size) == size);
    REQUIRE(close(in) == 0 && close(out) == 0);
}

/* How many of this process's mappings have `part` in their path. */
static inline int count_mappings(const char *part)
{
    char line[5000];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    REQUIRE(maps);
    while (fgets(line, sizeof line, maps))
        count += strstr(line, part) != NULL;
    fclose(maps);
    return count;
}

static outwards_frame frames[32];
static size_t frame_count;
static void *inner_return;

static NOINLINE int take_trace(void)
{
    inner_return = RETURN_ADDRESS();
    CHECK(outwards_trace(NULL, frames, COUNT(frames), &frame_count) >= 0 && frame_count > 2);
    CHECK_PTR(frames[1].address, inner_return);
    return 0;
}

/* The frame of the plugin's inner function, or of its other one. */
static inline outwards_frame frame_in(void *plugin, bool is_other)
{
    ((int (*)(int (*)(void), int))dlsym(plugin, "entry"))(take_trace, is_other);
    return frames[1];
}

static inline void *load(const char *path)
{
    void *plugin;
    load_symbol(path, "entry", &plugin);
    return plugin;
}

static inline outwards_location innermost(const outwards_space *space, outwards_frame frame)
{
    outwards_location at = { .size = sizeof at };
    CHECK_EQ(outwards_lookup(space, &frame, 0, &at), OUTWARDS_OK);
    return at;
}

static inline outwards_location outermost(const outwards_space *space, outwards_frame frame)
{
    outwards_location at = { .size = sizeof at, .inlined = true };
    for (size_t depth = 0; at.inlined; depth++)
        CHECK_EQ(outwards_lookup(space, &frame, depth, &at), OUTWARDS_OK);
    return at;
}

static inline void check_named(const outwards_space *space, outwards_frame frame,
                               const char *function, unsigned line)
{
    outwards_location at = outermost(space, frame);
    CHECK_STR(at.function, function);
    CHECK_EQ(at.line, line);
}

static inline void check_true_or_unnamed(const outwards_space *space, outwards_frame frame,
                                         const char *function, unsigned line)
{
    outwards_location at = outermost(space, frame);
    CHECK(at.function ? !strcmp(at.function, function) : !!at.problem);
    CHECK(at.line ? at.line == line : !!at.problem);
}
