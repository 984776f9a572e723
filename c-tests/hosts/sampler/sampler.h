/* sampler.c interrupts every busy thread of a host 1,000 times a second. It is preloaded, linked
 * with one observer, which defines the first two functions. */
#ifndef SAMPLER_H
#define SAMPLER_H

#include <ucontext.h>

#pragma GCC visibility push(hidden)

/* Called once, before any sample. */
void start_observer(void);
/* Called in the handler, with every signal blocked. Go leaves it less than 32 KiB of stack. */
void observe(ucontext_t *context);

/* Opens the file that SAMPLER_LOG names, to append to it. It is not kept open, and nothing waits
 * for the exit, since hosts close descriptors, fork and skip destructors. */
int open_log(void);
/* Appends to the log with one write. */
void log_text(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Like dlsym, but ends the process if the library was not opened or lacks the symbol. */
void *symbol_of(void *library, const char *name);

#pragma GCC visibility pop

#endif
