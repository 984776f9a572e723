#include "code.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_RANGES = 1 << 16 };

/* Only ever added to. A range is empty until its end is stored. */
static struct {
    atomic_uintptr_t start, end;
} ranges[MOST_RANGES];
static atomic_int range_count;

static bool is_known(uintptr_t start, uintptr_t end)
{
    for (int i = 0, count = range_count; i < count; i++)
        if (end <= ranges[i].end && ranges[i].start <= start)
            return true;
    return false;
}

static void add(uintptr_t start, uintptr_t end)
{
    if (is_known(start, end))
        return;
    int index = range_count++;
    if (index >= MOST_RANGES)
        abort();
    ranges[index].start = start;
    ranges[index].end = end;
}

int mprotect(void *start, size_t size, int protection)
{
    if (protection & PROT_EXEC)
        add((uintptr_t)start, (uintptr_t)start + size);
    return syscall(SYS_mprotect, start, size, protection);
}

static void add_mappings(void)
{
    static char text[4 << 20];
    size_t size = 0;
    int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    for (ssize_t more; (more = read(maps, text + size, sizeof text - 1 - size)) > 0;)
        size += more;
    close(maps);
    text[size] = 0;
    /* Each line starts "START-END rwxp". */
    for (char *line = text, *next; (next = strchr(line, '\n')); line = next + 1) {
        uintptr_t start = strtoul(line, &line, 16), end = strtoul(line + 1, &line, 16);
        if (line[3] == 'x')
            add(start, end);
    }
}

bool is_code(uintptr_t address)
{
    if (address == UINTPTR_MAX)
        return false;
    if (!is_known(address, address + 1))
        add_mappings();
    return is_known(address, address + 1);
}

bool follows_call(uintptr_t address)
{
    unsigned char bytes[7], *end = bytes + sizeof bytes;
    struct iovec into = { bytes, sizeof bytes }, from = { (char *)address - sizeof bytes, sizeof bytes };
    if (process_vm_readv(getpid(), &into, 1, &from, 1, 0) != sizeof bytes)
        return false;
    for (unsigned char *opcode = bytes; opcode < end - 1; opcode++)
        if (opcode[0] == 0xff && (opcode[1] >> 3 & 7) == 2)
            return true;
    return end[-5] == 0xe8;
}
