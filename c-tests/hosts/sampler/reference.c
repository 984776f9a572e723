/* Walks as libunwind's unw_backtrace does: by its reading of .eh_frame, or else by the frame pointer.
 * That call faults on a bad frame pointer and takes the loader's lock, so this uses libunwind's
 * remote interface, with accessors that do neither. */
#include "reference.h"

#include <dlfcn.h>
#include <libunwind.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

extern int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *,
                                              unw_proc_info_t *, int, void *);

enum { LINE_WORDS = 128, LINE_SIZE = LINE_WORDS * 8, LINES = 64, REGISTERS = UNW_X86_64_RIP + 1 };

static unw_addr_space_t space;
static unw_word_t registers[REGISTERS];
static bool is_searching_tables;

/* Copies that the kernel made during this walk. */
static unw_word_t line_starts[LINES], lines[LINES][LINE_WORDS];

static bool read_word(unw_word_t address, unw_word_t *value)
{
    unw_word_t start = address - address % LINE_SIZE, slot = address / LINE_SIZE % LINES;
    if (address % 8 || !start)
        return false;
    if (line_starts[slot] != start) {
        struct iovec into = { lines[slot], LINE_SIZE }, from = { (void *)start, LINE_SIZE };
        if (process_vm_readv(getpid(), &into, 1, &from, 1, 0) != LINE_SIZE)
            return false;
        line_starts[slot] = start;
    }
    *value = lines[slot][address % LINE_SIZE / 8];
    return true;
}

static int access_mem(unw_addr_space_t as, unw_word_t address, unw_word_t *value, int write, void *arg)
{
    (void)as, (void)arg;
    if (!is_searching_tables)
        return !write && read_word(address, value) ? 0 : -UNW_EINVAL;
    memcpy(value, (void *)address, sizeof *value);
    return 0;
}

static int access_reg(unw_addr_space_t as, unw_regnum_t number, unw_word_t *value, int write, void *arg)
{
    (void)as, (void)arg;
    if (write || number >= REGISTERS)
        return -UNW_EBADREG;
    *value = registers[number];
    return 0;
}

static int find_proc_info(unw_addr_space_t as, unw_word_t ip, unw_proc_info_t *info, int need_rules,
                          void *arg)
{
    /* A version and three encodings, as every linker writes them. */
    static const unsigned char usual_header[] = { 1, 0x1b, 0x03, 0x3b };
    struct dl_find_object module;
    if (_dl_find_object((void *)ip, &module) != 0 || !module.dlfo_eh_frame ||
        memcmp(module.dlfo_eh_frame, usual_header, sizeof usual_header) != 0)
        return -UNW_ENOINFO;
    const uint32_t *header = module.dlfo_eh_frame;
    unw_dyn_info_t table = {
        .start_ip = (unw_word_t)module.dlfo_map_start,
        .end_ip = (unw_word_t)module.dlfo_map_end,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = { .segbase = (unw_word_t)header,
                   .table_len = header[2],
                   .table_data = (unw_word_t)&header[3] },
    };
    is_searching_tables = true;
    int status = UNW_OBJ(dwarf_search_unwind_table)(as, ip, &table, info, need_rules, arg);
    is_searching_tables = false;
    return status;
}

static void put_unwind_info(unw_addr_space_t as, unw_proc_info_t *info, void *arg)
{
    (void)as, (void)info, (void)arg;
}

static int get_dyn_info_list_addr(unw_addr_space_t as, unw_word_t *address, void *arg)
{
    (void)as, (void)address, (void)arg;
    return -UNW_ENOINFO;
}

/* libunwind's own step by the frame pointer loses the stack pointer, which unw_backtrace does not. */
static bool step_by_frame_pointer(unw_cursor_t *cursor, unw_word_t *ip)
{
    unw_word_t frame;
    if (unw_get_reg(cursor, UNW_X86_64_RBP, &frame) != 0 ||
        !read_word(frame, &registers[UNW_X86_64_RBP]) || !read_word(frame + 8, ip))
        return false;
    registers[UNW_X86_64_RSP] = frame + 16;
    registers[UNW_X86_64_RIP] = *ip - 1; /* a new cursor takes it for an exact address */
    return unw_init_remote(cursor, space, NULL) == 0;
}

reference_walker walk_with_libunwind;

void walk_with_libunwind(const ucontext_t *context, struct reference *trace)
{
    static const int by_dwarf_number[REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };
    static unw_cursor_t cursor;
    for (int i = 0; i < REGISTERS; i++)
        registers[i] = context->uc_mcontext.gregs[by_dwarf_number[i]];
    memset(line_starts, 0, sizeof line_starts);
    trace->count = trace->from_tables = 0;

    unw_word_t ip = registers[UNW_X86_64_RIP];
    bool has_frame = unw_init_remote(&cursor, space, NULL) == 0, has_guessed = false;
    while (has_frame && ip && trace->count < MOST_FRAMES) {
        unw_proc_info_t info;
        bool has_table = find_proc_info(space, ip - (trace->count > 0), &info, 0, NULL) == 0;
        trace->frames[trace->count++] = ip;
        trace->from_tables += !has_guessed;
        has_guessed |= !has_table;
        has_frame = has_table ? unw_step(&cursor) > 0 && unw_get_reg(&cursor, UNW_REG_IP, &ip) == 0
                              : step_by_frame_pointer(&cursor, &ip);
    }
}

__attribute__((constructor)) static void create_space(void)
{
    static unw_accessors_t accessors = {
        .find_proc_info = find_proc_info,
        .put_unwind_info = put_unwind_info,
        .get_dyn_info_list_addr = get_dyn_info_list_addr,
        .access_mem = access_mem,
        .access_reg = access_reg,
    };
    space = unw_create_addr_space(&accessors, 0);
    if (!space)
        abort();
}
