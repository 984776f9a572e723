/* On random registers, stacks, code and tables, a walk ends without a fault, and the whole-trace
 * call agrees with the cursor, which takes the general step. SEED picks another sequence. */
#include "support.h"

#include <link.h>
#include <outwards.h>
#include <sys/mman.h>

enum { AREA = 64 << 10, CAPACITY = 256, STACK_WORDS = 512 };
#define ROUNDS rounds(1000)

static uint64_t state;
static char *stack, *code;
static struct {
    uintptr_t start, size;
} texts[16];
static size_t text_count;
static int steps;

static uint64_t below(uint64_t limit)
{
    return next_random(&state) % limit;
}

static void fill(void *start, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)start)[i] = next_random(&state);
}

static int note_text(struct dl_phdr_info *module, UNUSED size_t size, UNUSED void *data)
{
    for (const ElfW(Phdr) *s = module->dlpi_phdr; s < module->dlpi_phdr + module->dlpi_phnum; s++)
        if (s->p_type == PT_LOAD && s->p_flags & PF_X && text_count < COUNT(texts)) {
            texts[text_count].start = module->dlpi_addr + s->p_vaddr;
            texts[text_count++].size = s->p_memsz;
        }
    return 0;
}

static void set_up(void)
{
    state = getenv("SEED") ? strtoull(getenv("SEED"), NULL, 0) : 1;
    stack = map_guarded(AREA);
    code = map_guarded(AREA);
    REQUIRE(mprotect(code, AREA, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    dl_iterate_phdr(note_text, NULL);
}

static uintptr_t in_real_code(void)
{
    size_t text = below(text_count);
    return texts[text].start + below(texts[text].size);
}

static uintptr_t in_generated_code(void)
{
    return (uintptr_t)code + AREA - 250 + below(260);
}

/* Near the stack's end, and sometimes past it or misaligned. */
static uintptr_t in_stack(void)
{
    uintptr_t words = below(STACK_WORDS + 8), skew = below(16) ? 0 : below(8);
    return (uintptr_t)stack + AREA + (words - STACK_WORDS) * sizeof(void *) + skew;
}

static uintptr_t any_word(uintptr_t (*in_code)(void))
{
    switch (below(16)) {
    case 0:
        return below(64) - 32;
    case 1:
        return next_random(&state);
    case 2:
        return (uintptr_t)chain_address(below(CHAIN_LENGTH));
    case 3 ... 6:
        return in_stack();
    default:
        return in_code();
    }
}

static void walk_at_random(uintptr_t (*in_code)(void))
{
    for (size_t i = 1; i <= STACK_WORDS; i++)
        ((uintptr_t *)(stack + AREA))[-i] = any_word(in_code);

    outwards_registers registers = { .mask = below(2) ? ~UINT64_C(0) : next_random(&state) };
    for (size_t i = 0; i < COUNT(registers.values); i++)
        registers.values[i] = any_word(in_code);
    registers.mask |= UINT64_C(1) << OUTWARDS_REGISTER_IP | UINT64_C(1) << OUTWARDS_REGISTER_SP;
    if (below(8)) {
        registers.values[OUTWARDS_REGISTER_IP] = in_code();
        registers.values[OUTWARDS_REGISTER_SP] = in_stack();
        registers.values[OUTWARDS_REGISTER_FP] = in_stack();
    }
    /* A return address of 0 marks the end of a stack, and is no frame to start from. */
    if (registers.values[OUTWARDS_REGISTER_IP] == 0)
        registers.values[OUTWARDS_REGISTER_IP] = 1;
    /* A walk that strays into memory that changes, such as our own stack, may differ each time. */
    bool bounded = below(4);
    outwards_walk_options options = { sizeof options, .flags = below(2) };
    if (bounded) {
        options.stack_start = (uintptr_t)stack - AREA;
        options.stack_end = (uintptr_t)stack + 2 * AREA;
    }

    for (int pass = 0; pass < 2; pass++) {
        outwards_frame frames[CAPACITY], frame;
        outwards_cursor cursor;
        size_t count;
        int end = outwards_trace_registers(NULL, &registers, &options, frames, CAPACITY, &count);
        CHECK(end > 0);
        steps += count > 1;
        CHECK_EQ(outwards_cursor_init_registers(&cursor, NULL, &registers, &options), OUTWARDS_OK);
        for (size_t i = 0; bounded && i < count; i++) {
            CHECK_EQ(outwards_cursor_next(&cursor, &frame), OUTWARDS_OK);
            CHECK_EQ(frame.address, frames[i].address);
            CHECK_EQ(frame.flags, frames[i].flags);
        }
        if (bounded && end != OUTWARDS_END_BUFFER_FULL)
            CHECK_EQ(outwards_cursor_next(&cursor, &frame), end);
        for (size_t taken = 0; outwards_cursor_next(&cursor, &frame) == OUTWARDS_OK; taken++)
            CHECK(taken < 1000000);
    }
}

static void registers_and_stacks(void)
{
    set_up();
    for (int round = 0; round < ROUNDS; round++)
        walk_at_random(in_real_code);
    CHECK(steps > ROUNDS / 10);
}

static void instructions(void)
{
    set_up();
    for (int round = 0; round < ROUNDS; round++) {
        if (round % 2) {
            fill(code + AREA - 256, 256);
        } else {
            size_t text = below(text_count);
            size_t size = texts[text].size < 256 ? texts[text].size : 256;
            memcpy(code + AREA - 256, (char *)texts[text].start + below(texts[text].size - size + 1), size);
        }
        walk_at_random(in_generated_code);
    }
    /* Few random bytes lead to a return, so this takes all the rounds, and x86's short one. */
#ifdef __x86_64__
    CHECK(steps > ROUNDS / 100 || ROUNDS < 1000);
#endif
}

/* A CIE and an FDE in the format of .eh_frame, with absolute addresses. */
struct table {
    uint32_t cie_length, cie_id;
    uint8_t version, augmentation, code_factor, data_factor, return_column, initial[11];
    uint32_t fde_length, cie_distance;
    uintptr_t start, size;
    uint8_t program[32];
    uint32_t terminator;
};

/* Small numbers serve as opcodes, registers, offsets and lengths alike. */
static uint8_t plausible_byte(void)
{
    switch (below(8)) {
    case 0:
        return next_random(&state);
    case 1:
        return 0x80 + below(32); /* DW_CFA_offset, or DW_OP_breg */
    case 2:
        return 0x40 + below(64); /* DW_CFA_advance_loc */
    default:
        return below(0x17);
    }
}

static void write_table(struct table *table)
{
    uint8_t column = below(2) ? 16 /* rip */ : below(32);
    *table = (struct table){
        .cie_length = offsetof(struct table, fde_length) - 4,
        .version = 1,
        .code_factor = 1,
        .data_factor = 0x80 - sizeof(void *),
        .return_column = column,
        /* DW_CFA_def_cfa, then DW_CFA_offset for the return address */
        .initial = { 0x0c, __builtin_dwarf_sp_column(), 8 * below(16), 0x80 | column, below(3) },
        .fde_length = offsetof(struct table, terminator) - offsetof(struct table, cie_distance),
        .cie_distance = offsetof(struct table, cie_distance),
        .start = (uintptr_t)code + AREA - 256,
        .size = 256,
    };
    for (size_t i = below(sizeof table->program); i-- > 0;)
        table->program[i] = plausible_byte();
    if (below(4) == 0)
        fill((char *)table + below(sizeof *table), 1);
}

static void tables(void)
{
    set_up();
    struct table *table = (struct table *)(map_guarded(AREA) + AREA) - 1;
    for (int round = 0; round < ROUNDS; round++) {
        outwards_registration *registration;
        outwards_code described = { sizeof described, .eh_frame = table };
        write_table(table);
        int status = outwards_register_code(&described, &registration);
        CHECK(status == OUTWARDS_OK || status == OUTWARDS_ERROR_BAD_TABLE);
        walk_at_random(in_generated_code);
        outwards_unregister_code(registration);
    }
    CHECK(steps > ROUNDS / 10);
}

MAIN(CASE(registers_and_stacks), CASE(instructions), CASE(tables))
