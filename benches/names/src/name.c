/* name FILE < ADDRESSES: prints the calls at link-time addresses of FILE, two lines for each.
 * It uses outwards, or with -DBACKTRACE libbacktrace. */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void print_call(const char *function, const char *file, unsigned line)
{
    char digits[16], *first = digits + sizeof digits;
    for (*--first = '\n'; *--first = '0' + line % 10, line /= 10;) { }
    *--first = ':';
    fputs_unlocked(function ? function : "??", stdout);
    putchar_unlocked('\n');
    fputs_unlocked(file ? file : "??", stdout);
    fwrite_unlocked(first, 1, digits + sizeof digits - first, stdout);
}

#ifdef BACKTRACE
#include <backtrace.h>

char *__cxa_demangle(const char *, char *, size_t *, int *);
static struct backtrace_state *state;
static const char *subject;

/* libbacktrace reads every module that this lists. */
int dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *data)
{
    struct dl_phdr_info module = { .dlpi_name = subject };
    return visit(&module, sizeof module, data);
}

static void ignore(void *data, const char *message, int error)
{
    (void)data, (void)message, (void)error;
}

static int found(void *data, uintptr_t address, const char *file, int line, const char *symbol)
{
    (void)data, (void)address;
    char *name = symbol && symbol[0] == '_' && symbol[1] == 'Z' ? __cxa_demangle(symbol, NULL, NULL, NULL) : NULL;
    print_call(name ? name : symbol, file, line);
    free(name);
    return 0;
}

static void load(const char *path)
{
    subject = path;
    state = backtrace_create_state(NULL, 0, ignore, NULL);
}

static void name(uint64_t address)
{
    backtrace_pcinfo(state, address, found, ignore, NULL);
}
#else
#include <outwards.h>

static outwards_space *space;

static void load(const char *path)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    int file = open(path, O_RDONLY);
    if (read(file, &header, sizeof header) < 0 || outwards_space_create(outwards_space_arch(NULL), NULL, &space))
        err(1, "%s", path);
    for (int n = 0; n < header.e_phnum; n++) {
        if (pread(file, &segment, sizeof segment, header.e_phoff + n * sizeof segment) < 0)
            err(1, "%s", path);
        uint64_t before = segment.p_vaddr % getpagesize();
        outwards_mapping code = { .size = sizeof code, .path = path, .start = segment.p_vaddr - before,
                                  .length = before + segment.p_memsz, .file_offset = segment.p_offset - before };
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && outwards_space_add_mapping(space, &code))
            errx(1, "cannot map %s", path);
    }
}

static void name(uint64_t address)
{
    static outwards_location calls[256] = { { .size = sizeof *calls } };
    size_t count = 0;
    outwards_lookup_frames(space, &(outwards_frame){ address, OUTWARDS_FRAME_EXACT }, 1, calls, 256, &count);
    for (size_t n = 0; n < count && n < 256; n++)
        print_call(calls[n].function, calls[n].file, calls[n].line);
}
#endif

int main(int argc, char **argv)
{
    static char output[1 << 16], line[32];
    if (argc != 2)
        errx(2, "usage: name FILE < ADDRESSES");
    setvbuf(stdout, output, _IOFBF, sizeof output);
    load(argv[1]);
    while (fgets_unlocked(line, sizeof line, stdin))
        name(strtoull(line, NULL, 16));
}
