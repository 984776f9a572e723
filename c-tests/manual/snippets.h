/* What the snippets of the manual take for granted. Each becomes a block of main. */
#include <inttypes.h>
#include <outwards.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static struct {
    uint64_t ip, sp, fp, stack_start, stack_end;
    const void *code, *eh_frame;
    size_t code_size;
} task[1];

/* Makes the task a picture of the calling function. */
static __attribute__((noinline)) void park(void)
{
    static const char code[16];
    outwards_cursor cursor;
    outwards_frame frame;
    outwards_registers registers;
    outwards_walk_options options = { .size = sizeof options, .skip = 1 };
    outwards_cursor_init(&cursor, &options);
    outwards_cursor_next(&cursor, &frame);
    outwards_cursor_registers(&cursor, &registers);
    task->ip = registers.values[OUTWARDS_REGISTER_IP];
    task->sp = task->stack_start = registers.values[OUTWARDS_REGISTER_SP];
    task->fp = registers.values[OUTWARDS_REGISTER_FP];
    task->stack_end = task->sp + 65536;
    task->code = code;
    task->code_size = sizeof code;
}

/* A frame in main. */
static outwards_frame frame;

/* What perf would record of this program's code, and of the task with a stack of one word. */
static uint32_t arch;
static uint64_t start, length, pgoff, abi, regs[64], data[1], dyn_size;
static char filename[4096];
static struct { uint64_t sample_regs_user; } attr;

static void record(void)
{
    frame.address = task->ip;
    dyn_size = sizeof data;
    data[0] = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[4200]; fgets(line, sizeof line, maps);) {
        uint64_t end;
        sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %*s %4095[^\n]", &start, &end, &pgoff, filename);
        length = end - start;
        if (task->ip - start < length)
            break;
    }
    fclose(maps);
    arch = outwards_space_arch(NULL);
    abi = sizeof(void *) == 8 ? OUTWARDS_SAMPLE_ABI_64 : OUTWARDS_SAMPLE_ABI_32;
    /* Each register holds the address, so its number does not matter. */
    attr.sample_regs_user = UINT64_MAX;
    for (int number = 0; number < 64; number++)
        regs[number] = task->ip;
}
