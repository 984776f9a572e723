/* What the snippets of docs/c-interface.md take for granted. Each becomes a block of main. */
#include <inttypes.h>
#include <outwards.h>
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
