/* A client's accessors over a copy of a stack, written as perf's are. */
#include <link.h>

#include "walk.h"

int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *,
                                       unw_proc_info_t *, int, void *);
int UNW_OBJ(dwarf_find_debug_frame)(int, unw_dyn_info_t *, unw_word_t, unw_word_t, const char *,
                                    unw_word_t, unw_word_t);

enum search { BY_TABLE, BY_HEADER, BY_FILE };

static struct sample {
    unw_word_t registers[128], sp;
    char stack[(1 << 16) + 4 * sizeof(unw_cursor_t)];
    size_t size;
    struct walk expected;
    enum search search;
    int lookups, calls;
    int failing_call; /* From this one on, the accessors fail. 0 for never. */
    int failing_register;
} sample = { .failing_register = -1 };

enum { FAILURE = -55 };

static bool fails(void)
{
    return ++sample.calls >= sample.failing_call && sample.failing_call;
}

struct module {
    unw_word_t address, bias, start, end, header;
    const char *path;
};

static int find_module(struct dl_phdr_info *info, UNUSED size_t size, void *wanted)
{
    struct module *module = wanted;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        unw_word_t start = info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && module->address - start < segment->p_memsz)
            module->start = start, module->end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_EH_FRAME)
            module->header = start;
    }
    module->bias = info->dlpi_addr;
    module->path = *info->dlpi_name ? info->dlpi_name : "/proc/self/exe";
    return module->end != 0;
}

static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info, int need,
                          void *argument)
{
    struct module module = { .address = ip };
    CHECK_PTR(argument, &sample);
    sample.lookups++;
    if (fails())
        return FAILURE;
    if (!dl_iterate_phdr(find_module, &module))
        return -UNW_ENOINFO;
    if (sample.search == BY_HEADER)
        return unw_get_proc_info_in_range(module.start, module.end, module.header, 0, 0, 0, space,
                                          ip, info, need, argument);
    unw_dyn_info_t table = {
        .start_ip = module.start,
        .end_ip = module.end,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti.segbase = module.header,
        .u.rti.table_data = module.header + 12,
        .u.rti.table_len = ((uint32_t *)module.header)[2] * 8 / sizeof(unw_word_t),
    };
    if (sample.search == BY_FILE)
        CHECK_EQ(UNW_OBJ(dwarf_find_debug_frame)(0, &table, ip, module.bias, module.path,
                                                 module.start, module.end), 1);
    return UNW_OBJ(dwarf_search_unwind_table)(space, ip, &table, info, need, argument);
}

static int access_mem(UNUSED unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                      UNUSED void *argument)
{
    struct module module = { .address = address };
    if (fails())
        return FAILURE;
    void *place = (void *)address;
    if (address - sample.sp <= sample.size - sizeof *value)
        place = sample.stack + (address - sample.sp);
    else if (write || !dl_iterate_phdr(find_module, &module))
        return -UNW_EINVAL;
    memcpy(write ? place : value, write ? value : place, sizeof *value);
    return 0;
}

static int access_reg(UNUSED unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
                      UNUSED void *argument)
{
    if (fails() || number == sample.failing_register)
        return FAILURE;
    *(write ? &sample.registers[number] : value) = write ? *value : sample.registers[number];
    return 0;
}

static int resume(UNUSED unw_addr_space_t space, UNUSED unw_cursor_t *cursor, UNUSED void *argument)
{
    return 0;
}

static int get_proc_name(UNUSED unw_addr_space_t space, UNUSED unw_word_t ip, char *name, size_t size,
                         unw_word_t *offset, UNUSED void *argument)
{
    *offset = 10;
    strncpy(name, "given", size);
    return fails() ? FAILURE : 0;
}

static NOINLINE void take_sample(void)
{
    extern char **environ;
    CURSOR_HERE;
    sample.expected = walk_from(cursor);
    for (int number = 0; number <= UNW_REG_LAST; number++)
        unw_get_reg(&cursor, number, &sample.registers[number]);
    sample.sp = reg(&cursor, UNW_REG_SP);
    sample.size = (uintptr_t)environ - sample.sp;
    REQUIRE(sample.size <= sizeof sample.stack);
    copy_stack(sample.stack, (void *)sample.sp, sample.size);
}

static unw_addr_space_t new_space(unw_caching_policy_t policy)
{
    unw_accessors_t accessors = { .find_proc_info = find_proc_info, .access_mem = access_mem,
                                  .access_reg = access_reg, .resume = resume,
                                  .get_proc_name = get_proc_name };
    CHECK(!unw_create_addr_space(&accessors, 99));
    unw_addr_space_t space = unw_create_addr_space(&accessors, 0);
    CHECK_EQ(unw_set_caching_policy(space, policy), 0);
    return space;
}

static unw_cursor_t begin(unw_addr_space_t space)
{
    unw_cursor_t cursor;
    CHECK_EQ(unw_init_remote(&cursor, space, &sample), 0);
    return cursor;
}

/* Returns how often find_proc_info was called. */
static int check_sample(unw_addr_space_t space)
{
    sample.lookups = 0;
    struct walk walk = walk_from(begin(space));
    CHECK(!memcmp(&walk, &sample.expected, sizeof walk));
    check_whole(walk);
    return sample.lookups;
}

static void each_search_finds_the_frames(void)
{
    take_sample();
    for (sample.search = BY_TABLE; sample.search <= BY_FILE; sample.search++) {
        unw_addr_space_t space = new_space(UNW_CACHE_NONE);
        unw_cursor_t cursor = begin(space);
        unw_proc_info_t info;
        check_sample(space);
        CHECK_EQ(unw_get_proc_info(&cursor, &info), 0);
        CHECK_PTR(info.start_ip, CODE_OF(take_sample));
        check_name(&cursor, "given");
        unw_destroy_addr_space(space);
    }
}

static void the_policy_decides_what_is_kept(void)
{
    take_sample();
    unw_addr_space_t space = new_space(UNW_CACHE_NONE);
    CHECK_EQ(check_sample(space), sample.expected.count);
    CHECK_EQ(check_sample(space), sample.expected.count);
    unw_set_caching_policy(space, UNW_CACHE_GLOBAL);
    int first = check_sample(space);
    CHECK(first > 0);
    CHECK_EQ(check_sample(space), 0);
    CHECK_EQ(check_sample(new_space(UNW_CACHE_GLOBAL)), first);
    unw_flush_cache(space, 0, 0);
    CHECK_EQ(check_sample(space), first);
}

/* Fails each call in turn. The client gets its own code back, and the failure is not remembered. */
static void a_failing_accessor_ends_the_walk(void)
{
    take_sample();
    check_sample(new_space(UNW_CACHE_GLOBAL));
    for (int calls = sample.calls, failing = 1; failing <= calls; failing++) {
        unw_addr_space_t space = new_space(UNW_CACHE_GLOBAL);
        unw_cursor_t cursor;
        sample.calls = 0, sample.failing_call = failing;
        int code = unw_init_remote(&cursor, space, &sample);
        if (code == 0) {
            struct walk walk = walk_from(cursor);
            CHECK(!memcmp(walk.ip, sample.expected.ip, walk.count * sizeof *walk.ip));
            code = walk.end == 0 && walk.count == sample.expected.count ? FAILURE : walk.end;
        }
        CHECK_EQ(code, FAILURE);
        sample.failing_call = 0;
        check_sample(space);
        unw_destroy_addr_space(space);
    }
}

static void a_missing_register_fails_only_its_reader(void)
{
    take_sample();
    sample.failing_register = UNW_REG_EH;
    unw_addr_space_t space = new_space(UNW_CACHE_GLOBAL);
    unw_cursor_t cursor = begin(space);
    unw_word_t value;
    check_sample(space);
    CHECK_EQ(unw_step(&cursor), 1);
    CHECK_EQ(unw_get_reg(&cursor, UNW_REG_EH, &value), FAILURE);
}

static void a_short_copy_ends_the_walk(void)
{
    take_sample();
    sample.size = 64;
    CHECK_EQ(walk_from(begin(new_space(UNW_CACHE_GLOBAL))).end, -UNW_EINVAL);
}

static void writes_go_through_the_accessors(void)
{
    take_sample();
    unw_cursor_t cursor = begin(new_space(UNW_CACHE_GLOBAL));
    unw_save_loc_t place;
    unw_word_t stored;
    CHECK_EQ(unw_step(&cursor), 1);
    CHECK_EQ(unw_get_save_loc(&cursor, UNW_REG_IP, &place), 0);
    CHECK_EQ(place.type, UNW_SLT_MEMORY);
    CHECK_EQ(unw_set_reg(&cursor, UNW_REG_IP, 0x1234), 0);
    memcpy(&stored, sample.stack + (place.u.addr - sample.sp), sizeof stored);
    CHECK_EQ(stored, 0x1234);
    CHECK_EQ(unw_resume(&cursor), 0);
    CHECK_EQ(sample.registers[UNW_REG_IP], 0x1234);
    CHECK_EQ(sample.registers[UNW_REG_SP], reg(&cursor, UNW_REG_SP));
}

MAIN(CASE(each_search_finds_the_frames), CASE(the_policy_decides_what_is_kept),
     CASE(a_failing_accessor_ends_the_walk), CASE(a_missing_register_fails_only_its_reader),
     CASE(a_short_copy_ends_the_walk), CASE(writes_go_through_the_accessors))
