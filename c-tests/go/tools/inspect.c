/* inspect PID | inspect CORE PROGRAM
 *
 * Prints each thread's stack, and then the innermost call at each address on standard input. */
#include "../stacks.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    outwards_space_options options = { .size = sizeof options, .program = argv[2] };
    outwards_space *space;
    int status = argc > 2 ? outwards_space_open_core(argv[1], &options, &space)
                          : outwards_space_attach(atoi(argv[1]), &options, &space);
    if (status < 0)
        errx(1, "%s", outwards_strerror(status));
    for (size_t index = 0; index < outwards_space_thread_count(space); index++) {
        outwards_thread thread = { .size = sizeof thread };
        outwards_frame frames[200];
        size_t count = 0;
        outwards_space_thread(space, index, &thread);
        int end = outwards_trace_registers(space, &thread.registers, NULL, frames, 200, &count);
        print_stack(space, frames, count, end);
    }
    outwards_frame frame = { .flags = OUTWARDS_FRAME_EXACT };
    while (scanf("%" SCNx64 " %*[^\n]", &frame.address) == 1) {
        printf("%" PRIx64, frame.address);
        print_calls(space, &frame, 1);
        putchar('\n');
    }
    outwards_space_destroy(space);
}
