/* Prints frames as " FUNCTION@FILE:LINE", innermost first. */
#include <outwards.h>
#include <stdio.h>

static inline void print_calls(const outwards_space *space, const outwards_frame *frame, size_t most)
{
    outwards_location at = { .size = sizeof at, .inlined = true };
    for (size_t depth = 0; at.inlined && depth < most; depth++) {
        outwards_lookup(space, frame, depth, &at);
        printf(" %s@%s:%u", at.function ? at.function : "?", at.file ? at.file : "?", at.line);
        if (at.problem)
            fprintf(stderr, "%s: %s\n", at.function ? at.function : "?", at.problem);
    }
}

static inline void print_stack(const outwards_space *space, const outwards_frame *frames,
                               size_t count, int end)
{
    fputs(end == OUTWARDS_END_OUTERMOST ? "whole" : "short", stdout);
    for (size_t i = 0; i < count; i++)
        print_calls(space, &frames[i], SIZE_MAX);
    putchar('\n');
    fflush(stdout);
}
