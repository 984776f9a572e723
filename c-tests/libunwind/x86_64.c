/* What takes x86-64 instructions to show: generated code, kept registers and contexts. */
#define UNW_LOCAL_ONLY
#include <fenv.h>
#include <link.h>
#include <sys/mman.h>

#include "walk.h"

/* An image of a function that calls its argument. The call is 1000 bytes down a stack whose size
 * is hidden in arithmetic, so only the table leads out. */
struct __attribute__((packed)) generated {
    unsigned char code[32];
    struct __attribute__((packed)) { unsigned char start[4]; int32_t frames, count, function, fde; } header;
    unsigned char cie[24];
    struct __attribute__((packed)) { int32_t length, cie, function, size; unsigned char rest[8]; } fde;
};

static struct generated *generate(void)
{
    enum { HEADER = offsetof(struct generated, header), CIE = offsetof(struct generated, cie),
           FDE = offsetof(struct generated, fde) };
    static const struct generated image = {
        /* sub %rsi, %rsp; mov %rsi, (%rsp); call *%rdi; add (%rsp), %rsp; ret */
        { 0x48, 0x29, 0xf4, 0x48, 0x89, 0x34, 0x24, 0xff, 0xd7, 0x48, 0x03, 0x24, 0x24, 0xc3 },
        { { 1, 0x1b, 0x03, 0x3b }, CIE - HEADER - 4, 1, -HEADER, FDE - HEADER },
        { 20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1 },
        { 20, FDE + 4 - CIE, -FDE - 8, 14, { 0, 0x43, 0x0e, 0xf0, 0x07, 0x4a, 0x0e, 8 } },
    };
    void *memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memcpy(memory, &image, sizeof image);
}

static struct walk seen;
static char seen_name[32];
static unw_proc_info_t seen_info;

static void look_at_caller(void)
{
    CURSOR_HERE;
    seen = walk_from(cursor);
    CHECK_EQ(unw_step(&cursor), 1);
    unw_get_proc_name(&cursor, seen_name, sizeof seen_name, NULL);
    CHECK_EQ(unw_get_proc_info(&cursor, &seen_info), 0);
}

static NOINLINE bool is_crossed(struct generated *generated)
{
    ((void (*)(void (*)(void), long))generated)(look_at_caller, 1000);
    return seen.count > 3 && seen.ip[3] == RETURN_ADDRESS() && seen_info.start_ip == (uintptr_t)generated;
}

static void registered_tables_are_followed(void)
{
    struct generated *generated = generate();
    int32_t from_start[2] = { 0, generated->header.fde };
    unw_dyn_info_t tables[2] = { {
        .start_ip = (uintptr_t)generated, .end_ip = (uintptr_t)generated + 14,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = { 0, (uintptr_t)&generated->header, 1, (uintptr_t)&generated->header + 12 },
    } };
    tables[1] = tables[0];
    tables[1].format = UNW_INFO_FORMAT_IP_OFFSET;
    tables[1].u.rti.table_data = (uintptr_t)from_start;
    for (size_t i = 0; i < COUNT(tables); i++) {
        CHECK(!is_crossed(generated));
        _U_dyn_register(&tables[i]);
        CHECK(is_crossed(generated));
        check_whole(seen);
        _U_dyn_cancel(&tables[i]);
    }
    CHECK(!is_crossed(generated));
}

static void registered_procedures_are_named(void)
{
    struct generated *generated[3];
    unw_dyn_info_t procedures[3];
    static const char *const names[] = { "one", "two", "three" };
    for (int i = 0; i < 3; i++) {
        generated[i] = generate();
        procedures[i] = (unw_dyn_info_t){
            .start_ip = (uintptr_t)generated[i], .end_ip = (uintptr_t)generated[i] + 14,
            .format = UNW_INFO_FORMAT_DYNAMIC, .u.pi = { (uintptr_t)names[i], 100 + i, 7, 0, NULL },
        };
        _U_dyn_register(&procedures[i]);
    }
    _U_dyn_cancel(&procedures[1]);
    _U_dyn_cancel(&procedures[1]);
    for (int i = 0; i < 3; i++) {
        is_crossed(generated[i]);
        CHECK_STR(seen_name, i == 1 ? "" : names[i]);
        CHECK_EQ(seen_info.handler, i == 1 ? 0 : 100 + i);
        CHECK_EQ(seen_info.flags, i == 1 ? 0 : 7);
    }
    unw_dyn_info_t *first = ((unw_dyn_info_list_t *)_U_dyn_info_list_addr())->first;
    CHECK(first == &procedures[2] && first->next == &procedures[0] && !first->next->next);
}

static struct generated *privately_loaded;

static int list_modules(unw_iterate_phdr_callback_t visit, void *argument)
{
    const Elf64_Phdr segments[] = {
        { .p_type = PT_LOAD, .p_memsz = 4096 },
        { .p_type = PT_GNU_EH_FRAME, .p_vaddr = offsetof(struct generated, header) },
    };
    struct dl_phdr_info module = { .dlpi_addr = (uintptr_t)privately_loaded, .dlpi_phdr = segments, .dlpi_phnum = 2 };
    return visit(&module, sizeof module, argument);
}

static void a_private_loader_lists_its_modules(void)
{
    privately_loaded = generate();
    CHECK(!is_crossed(privately_loaded));
    unw_set_iterate_phdr_function(unw_local_addr_space, list_modules);
    CHECK(is_crossed(privately_loaded));
    check_whole(seen);
    unw_set_iterate_phdr_function(unw_local_addr_space, NULL);
    CHECK(!is_crossed(privately_loaded));
}

/* Calls `function` with 5 in r12, and returns what is there afterwards. */
long keep_in_r12(void (*function)(void));
__asm__(".text\nkeep_in_r12: .cfi_startproc\n push %r12\n .cfi_def_cfa_offset 16\n .cfi_offset r12, -16\n"
        "mov $5, %r12\n call *%rdi\n mov %r12, %rax\n pop %r12\n .cfi_def_cfa_offset 8\n ret\n .cfi_endproc");

static void change_callers_r12(void)
{
    CURSOR_HERE;
    unw_save_loc_t place;
    __asm__ volatile("" ::: "r12");
    CHECK_EQ(unw_get_save_loc(&cursor, UNW_X86_64_R12, &place), 0);
    CHECK_PTR(place.u.addr, &context.uc_mcontext.gregs[REG_R12]);
    CHECK_EQ(unw_step(&cursor), 1);
    CHECK_EQ(unw_get_save_loc(&cursor, UNW_X86_64_R12, &place), 0);
    CHECK(place.type == UNW_SLT_MEMORY && *(long *)place.u.addr == 5);
    CHECK_EQ(unw_set_reg(&cursor, UNW_X86_64_R12, 6), 0);
    CHECK_EQ(reg(&cursor, UNW_X86_64_R12), 6);
    CHECK_EQ(unw_set_reg(&cursor, UNW_REG_SP, 0), -UNW_EREADONLYREG);
}

static void writes_reach_the_frame(void)
{
    CHECK_EQ(keep_in_r12(change_callers_r12), 6);
}

static void contexts_can_be_set(void)
{
    static volatile int returns;
    static unw_context_t context;
    CHECK_EQ(unw_getcontext(&context), 0);
    CHECK_EQ(fegetround(), FE_TONEAREST);
    fesetround(FE_UPWARD);
    if (++returns < 3)
        unw_setcontext(&context);
    CHECK_EQ(returns, 3);
}

static void recognises_plt_entries(void)
{
    static const unsigned char entry[16] = { 0xff, 0x25, [6] = 0x68, [11] = 0xe9 };
    CURSOR_HERE;
    CHECK_EQ(unw_is_plt_entry(&cursor), 0);
    CHECK_EQ(unw_set_reg(&cursor, UNW_REG_IP, (uintptr_t)entry), 0);
    CHECK_EQ(unw_is_plt_entry(&cursor), 1);
}

/* Each of its 100,000 instructions has a rule of its own, and half are in remembered states. */
extern const char many_rules[];
__asm__(".text\nmany_rules: .cfi_startproc\n .rept 25000\n push %rbx\n .cfi_adjust_cfa_offset 8\n nop\n"
        ".cfi_remember_state\n .cfi_undefined rbx\n nop\n .cfi_undefined rbp\n nop\n .cfi_restore_state\n"
        ".endr\n .cfi_endproc");

static int count_states(void *count, UNUSED void *state, UNUSED size_t size, unw_word_t start, unw_word_t end)
{
    CHECK(start == (uintptr_t)many_rules + *(int *)count && end == start + 1);
    return ++*(int *)count;
}

static void states_of_a_huge_function_take_one_pass(void)
{
    CURSOR_HERE;
    int count = 0;
    CHECK_EQ(unw_set_reg(&cursor, UNW_REG_IP, (uintptr_t)many_rules), 0);
    CHECK_EQ(unw_reg_states_iterate(&cursor, count_states, &count), 100000);
}

MAIN(CASE(states_of_a_huge_function_take_one_pass),
     CASE(registered_tables_are_followed), CASE(registered_procedures_are_named),
     CASE(a_private_loader_lists_its_modules), CASE(writes_reach_the_frame),
     CASE(contexts_can_be_set), CASE(recognises_plt_entries))
