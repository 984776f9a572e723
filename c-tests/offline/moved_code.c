/* Moves its code to anonymous memory, as programs do for huge pages, and crashes below a copy of
 * library.so that it has loaded from a memfd. That library is built from this file too. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

static volatile int *volatile nowhere;

__attribute__((noinline)) static int crashes(void)
{
    return *nowhere;
}

int passes_on(int (*callee)(void))
{
    return callee() + 1;
}

/* The first module is the program. */
static int move_code(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size, (void)data;
    uintptr_t page = sysconf(_SC_PAGESIZE);
    for (const ElfW(Phdr) *it = module->dlpi_phdr; it < module->dlpi_phdr + module->dlpi_phnum; it++) {
        if (it->p_type != PT_LOAD || !(it->p_flags & PF_X))
            continue;
        uintptr_t first = module->dlpi_addr + it->p_vaddr, start = first & -page;
        size_t length = ((first + it->p_memsz + page - 1) & -page) - start;
        void *copy = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(memcpy(copy, (void *)start, length), length, PROT_READ | PROT_EXEC);
        if (mremap(copy, length, length, MREMAP_FIXED | MREMAP_MAYMOVE, start) == MAP_FAILED)
            exit(2);
    }
    return 1;
}

int main(void)
{
    char path[32];
    /* By default, the kernel dumps only the first page of a mapped file. */
    dprintf(open("/proc/self/coredump_filter", O_WRONLY), "0x37");
    int copy = memfd_create("library", 0);
    sendfile(copy, open("library.so", O_RDONLY), NULL, 1 << 30);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), copy);
    int (*in_library)(int (*)(void)) = (int (*)(int (*)(void)))dlsym(dlopen(path, RTLD_NOW), "passes_on");
    dl_iterate_phdr(move_code, NULL);
    return in_library(crashes) + 1;
}
