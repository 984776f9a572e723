/* core CORE [PROGRAM [ROOT]]
 *
 * Prints the stack of every thread of a core file, of any architecture. */
#include <err.h>
#include <inttypes.h>
#include <outwards.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 4)
        errx(2, "usage: core CORE [PROGRAM [ROOT]]");
    outwards_space_options options = {
        .size = sizeof options, .program = argv[2], .root = argc > 3 ? argv[3] : NULL,
    };
    outwards_space *space;
    int status = outwards_space_open_core(argv[1], &options, &space);
    if (status < 0)
        errx(1, "cannot open the core: %s", outwards_strerror(status));

    outwards_print_options whole = { .size = sizeof whole, .flags = OUTWARDS_PRINT_ALL_FRAMES };
    for (size_t index = 0; index < outwards_space_thread_count(space); index++) {
        outwards_thread thread = { .size = sizeof thread };
        static outwards_frame frames[4096];
        size_t count = 0;
        status = outwards_space_thread(space, index, &thread);
        if (status == OUTWARDS_OK)
            status = outwards_trace_registers(space, &thread.registers, NULL, frames, 4096, &count);
        printf("%sThread %" PRId32 ", signal %" PRId32 ":\n", index ? "\n" : "", thread.id, thread.signal);
        fflush(stdout);
        if (status >= 0)
            status = outwards_print(space, frames, count, status, &whole, STDOUT_FILENO);
        if (status < 0)
            warnx("%s", outwards_strerror(status));
    }
    outwards_space_destroy(space);
}
