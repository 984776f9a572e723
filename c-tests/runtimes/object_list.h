/* GDB's JIT interface, as its manual defines it, with objects that are only said to be loaded. */
#include "generated.h"

#include <link.h>

struct jit_code_entry {
    struct jit_code_entry *next, *previous;
    char *file;
    uint64_t size;
};

volatile struct {
    uint32_t version, action;
    struct jit_code_entry *relevant, *first;
} __jit_debug_descriptor = { .version = 1 };

/* Reads compiled_late.o into an entry, as if its code were at `address`. */
static inline void place(struct jit_code_entry *entry, uint64_t address)
{
    enum { LARGEST = 1 << 16 };
    int file = open("compiled_late.o", O_RDONLY);
    entry->file = entry->file ? entry->file : malloc(LARGEST);
    entry->size = read(file, entry->file, LARGEST);
    REQUIRE(close(file) == 0 && entry->size < LARGEST);
    ElfW(Ehdr) *header = (void *)entry->file;
    ElfW(Shdr) *sections = (void *)(entry->file + header->e_shoff);
    for (int i = 0; i < header->e_shnum; i++)
        if (strcmp(entry->file + sections[header->e_shstrndx].sh_offset + sections[i].sh_name, ".text") == 0)
            sections[i].sh_addr = address;
}

static inline struct jit_code_entry *add_object(uint64_t address)
{
    struct jit_code_entry *entry = calloc(1, sizeof *entry);
    place(entry, address);
    entry->next = __jit_debug_descriptor.first;
    return __jit_debug_descriptor.first = entry;
}
