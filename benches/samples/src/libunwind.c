/* libunwind on a sample, set up as perf does it, but with the files already in memory. */
#include <libunwind.h>
#include <stdint.h>
#include <string.h>

struct region {
    uint64_t start, size;
    const char *bytes;
    /* For a region of code: where its module's .eh_frame_hdr is. */
    uint64_t header;
};

struct walk {
    const struct region *regions;
    size_t region_count;
    struct region stack;
    /* In perf's order. */
    const uint64_t *registers;
};

int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int, void *);

static const struct region *region_at(const struct walk *walk, uint64_t address)
{
    if (address - walk->stack.start < walk->stack.size)
        return &walk->stack;
    for (size_t i = 0; i < walk->region_count; i++)
        if (address - walk->regions[i].start < walk->regions[i].size)
            return &walk->regions[i];
    return NULL;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write, void *walk)
{
    (void)space;
    const struct region *region = region_at(walk, address);
    if (write || !region)
        return -UNW_EINVAL;
    uint64_t offset = address - region->start;
    *value = 0;
    if (region->size - offset >= sizeof *value)
        memcpy(value, region->bytes + offset, sizeof *value);
    else
        memcpy(value, region->bytes + offset, region->size - offset);
    return 0;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write, void *walk)
{
    (void)space;
    static const int places[] = { 0, 3, 2, 1, 4, 5, 6, 7, 12, 13, 14, 15, 16, 17, 18, 19, 8 };
    if (write || number < 0 || number > UNW_X86_64_RIP)
        return -UNW_EBADREG;
    *value = ((struct walk *)walk)->registers[places[number]];
    return 0;
}

/* The header has four bytes of encodings, a pointer, a count and the table. */
static int find_procedure(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info, int needs_table, void *walk)
{
    const struct region *code = region_at(walk, ip);
    unw_word_t count;
    if (!code || !code->header || access_memory(space, code->header + 8, &count, 0, walk))
        return -UNW_ENOINFO;
    unw_dyn_info_t table = {
        .format = UNW_INFO_FORMAT_REMOTE_TABLE, .start_ip = code->start, .end_ip = code->start + code->size,
        .u.rti = { .segbase = code->header, .table_data = code->header + 12, .table_len = (uint32_t)count },
    };
    return UNW_OBJ(dwarf_search_unwind_table)(space, ip, &table, info, needs_table, walk);
}

static void put_procedure(unw_addr_space_t space, unw_proc_info_t *info, void *walk)
{
    (void)space, (void)info, (void)walk;
}

static int find_generated(unw_addr_space_t space, unw_word_t *list, void *walk)
{
    (void)space, (void)list, (void)walk;
    return -UNW_ENOINFO;
}

void *peer_space(void)
{
    static unw_accessors_t accessors = {
        .find_proc_info = find_procedure, .put_unwind_info = put_procedure, .get_dyn_info_list_addr = find_generated,
        .access_mem = access_memory, .access_reg = access_register,
    };
    unw_addr_space_t space = unw_create_addr_space(&accessors, 0);
    unw_set_caching_policy(space, UNW_CACHE_GLOBAL);
    return space;
}

size_t peer_unwind(void *space, struct walk *walk, uint64_t *frames, size_t capacity)
{
    unw_cursor_t cursor;
    size_t count = 0;
    if (unw_init_remote(&cursor, space, walk) == 0)
        do
            unw_get_reg(&cursor, UNW_REG_IP, &frames[count++]);
        while (count < capacity && unw_step(&cursor) > 0);
    return count;
}
