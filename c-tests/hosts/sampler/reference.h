/* The walk that the judge compares with. */
#ifndef REFERENCE_H
#define REFERENCE_H

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

enum { MOST_FRAMES = 512 };

struct reference {
    int count;
    /* The first frames, which no step by the frame pointer led to. */
    int from_tables;
    uintptr_t frames[MOST_FRAMES];
};

/* Walks from a signal's context, whatever that holds. One thread at a time. */
typedef void reference_walker(const ucontext_t *context, struct reference *trace);

#endif
