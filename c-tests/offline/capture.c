/* Records this process as perf would: its mappings, and registers and stacks at random moments. */
#include "recording.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <time.h>
#include <ucontext.h>

static volatile int taken;

/* Stores the registers by their numbers in <asm/perf_regs.h>, and returns the architecture. */
static uint32_t store_registers(struct recorded_sample *sample, const mcontext_t *context)
{
    uint64_t *next = sample->registers;
#define STORE(number, value) (sample->mask |= 1ULL << (number), *next++ = (uintptr_t)(value))
#define STORE_RUN(first, count, array) \
    for (int i = 0; i < (count); i++)  \
    STORE((first) + i, (array)[i])
#if defined __x86_64__
    static const int order[] = { REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_RIP, REG_EFL };
    for (size_t i = 0; i < COUNT(order); i++)
        STORE(i, context->gregs[order[i]]);
    STORE_RUN(16, 8, context->gregs + REG_R8);
    return OUTWARDS_ARCH_X86_64;
#elif defined __i386__
    static const int order[] = { REG_EAX, REG_EBX, REG_ECX, REG_EDX, REG_ESI, REG_EDI, REG_EBP, REG_ESP, REG_EIP, REG_EFL };
    for (size_t i = 0; i < COUNT(order); i++)
        STORE(i, context->gregs[order[i]]);
    return OUTWARDS_ARCH_I386;
#elif defined __aarch64__
    STORE_RUN(0, 31, context->regs);
    STORE(31, context->sp);
    STORE(32, context->pc);
    return OUTWARDS_ARCH_AARCH64;
#elif defined __arm__
    unsigned long general[16];
    memcpy(general, (const char *)context + offsetof(mcontext_t, arm_r0), sizeof general);
    STORE_RUN(0, 16, general);
    return OUTWARDS_ARCH_ARM;
#elif defined __powerpc64__
    STORE_RUN(0, 37, context->gp_regs);
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? OUTWARDS_ARCH_PPC64 : OUTWARDS_ARCH_PPC64LE;
#elif defined __powerpc__
    STORE_RUN(0, 37, context->gregs);
    return OUTWARDS_ARCH_PPC;
#elif defined __s390x__
    STORE_RUN(0, 16, context->gregs);
    STORE(33, context->psw.addr);
    return OUTWARDS_ARCH_S390X;
#elif defined __riscv
    STORE_RUN(0, 32, context->__gregs);
    return OUTWARDS_ARCH_RISCV64;
#endif
}

static void take(void *context)
{
    if (taken == SAMPLE_COUNT)
        return;
    struct recorded_sample *sample = &recording.samples[taken];
    size_t count;
    sample->end = outwards_trace_context(context, NULL, sample->frames, MOST_FRAMES, &count);
    sample->count = count;
    void *addresses[MOST_FRAMES];
    for (size_t i = 0; i < count; i++)
        addresses[i] = (void *)(uintptr_t)sample->frames[i].address;
    /* A sample counts if it fell within `busy_loop`, and the chain vouches for it. */
    outwards_location at = { .size = sizeof at };
    int chain = find_chain(addresses, count);
    bool is_busy = false;
    for (int i = 0; i < chain && !is_busy; i++)
        is_busy = !outwards_lookup(NULL, &sample->frames[i], 0, &at) && at.function && !strcmp(at.function, "busy_loop");
    if (!is_busy)
        return;

#if defined __powerpc__ && !defined __powerpc64__
    recording.arch = store_registers(sample, ((ucontext_t *)context)->uc_mcontext.uc_regs);
#else
    recording.arch = store_registers(sample, &((ucontext_t *)context)->uc_mcontext);
#endif
    sample->sp = (uintptr_t)context_sp(context);
    sample->stack_size = (uintptr_t)environ - sample->sp;
    REQUIRE(sample->stack_size <= MOST_STACK_BYTES);
    copy_stack(sample->stack, context_sp(context), sample->stack_size);
    taken++;
}

static NOINLINE int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* Its frame is found through the frame pointer. */
static NOINLINE void sort_some(size_t count, uint64_t *seed)
{
    char(*words)[24] = __builtin_alloca(count * sizeof *words);
    for (size_t i = 0; i < count; i++)
        snprintf(words[i], sizeof *words, "%llu", (unsigned long long)next_random(seed));
    qsort(words, count, sizeof *words, compare);
}

NOINLINE void busy_loop(void)
{
    struct timespec now;
    for (uint64_t seed = 1; taken < SAMPLE_COUNT;) {
        sort_some(8 + next_random(&seed) % 24, &seed);
        for (int i = 0; i < 20; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
    }
}

static void find_build_id(const struct dl_phdr_info *module, struct recorded_mapping *mapping)
{
    for (const ElfW(Phdr) *header = module->dlpi_phdr; header < module->dlpi_phdr + module->dlpi_phnum; header++) {
        const char *next = (const char *)(module->dlpi_addr + header->p_vaddr), *end = next + header->p_filesz;
        while (header->p_type == PT_NOTE && header->p_align <= 4 && next < end) {
            const ElfW(Nhdr) *note = (const void *)next;
            const char *content = next + sizeof *note + (note->n_namesz + 3) / 4 * 4;
            if (note->n_type == NT_GNU_BUILD_ID && note->n_descsz <= sizeof mapping->build_id)
                memcpy(mapping->build_id, content, mapping->build_id_size = note->n_descsz);
            next = content + (note->n_descsz + 3) / 4 * 4;
        }
    }
}

/* An emulator may keep the file elsewhere, and tells where once it is open. */
static void find_path(const char *name, struct recorded_mapping *mapping)
{
    int file = open(name, O_RDONLY);
    REQUIRE(file >= 0);
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    REQUIRE(readlink(link, mapping->path, sizeof mapping->path - 1) > 0);
    close(file);
}

static int record_module(struct dl_phdr_info *module, UNUSED size_t size, UNUSED void *unused)
{
    uintptr_t page = getpagesize();
    bool is_program = recording.mapping_count == 0;
    for (const ElfW(Phdr) *header = module->dlpi_phdr; header < module->dlpi_phdr + module->dlpi_phnum; header++) {
        if (header->p_type != PT_LOAD || header->p_filesz == 0)
            continue;
        REQUIRE(recording.mapping_count < MOST_MAPPINGS);
        struct recorded_mapping *mapping = &recording.mappings[recording.mapping_count++];
        uintptr_t start = module->dlpi_addr + header->p_vaddr;
        mapping->start = start & -page;
        mapping->length = ((start + header->p_filesz + page - 1) & -page) - mapping->start;
        mapping->file_offset = header->p_offset & -page;
        mapping->is_code = (header->p_flags & PF_X) != 0;
        find_build_id(module, mapping);
        if (mapping->start != getauxval(AT_SYSINFO_EHDR)) {
            find_path(is_program ? "/proc/self/exe" : module->dlpi_name, mapping);
            continue;
        }
        strcpy(mapping->path, "[vdso]");
        mapping->contents = (uint8_t *)start;
        const ElfW(Ehdr) *file = (const void *)start;
        mapping->contents_size = file->e_shoff + file->e_shnum * file->e_shentsize;
    }
    return 0;
}

NOINLINE void record(void)
{
    recording.abi = sizeof(void *) == 8 ? OUTWARDS_SAMPLE_ABI_64 : OUTWARDS_SAMPLE_ABI_32;
    dl_iterate_phdr(record_module, NULL);
    for (int i = 0; i < SAMPLE_COUNT; i++)
        REQUIRE(recording.samples[i].stack = malloc(MOST_STACK_BYTES));
    start_sampling(take);
    busy_loop();
    stop_sampling();
}
