/* Traces through whichever interface the environment variable TRACER names, so that one test
 * serves them all. The default is `backtrace`. Everything here is async-signal-safe. */
#ifndef TRACER_H
#define TRACER_H

#include "support.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { TRACE_CAPACITY = 128 };
struct trace {
    int count;
    void *frames[TRACE_CAPACITY];
};

/* Stores return addresses, and an interrupted address as it is. The first is the return address of
 * this call; the frames beneath it are checked and dropped. Returns the count. */
int trace_into(void **frames, int capacity);
#define TAKE_TRACE(trace) ((trace)->count = trace_into((trace)->frames, TRACE_CAPACITY))

/* Where this thread's stack pointer was when trace_into last called the interface. */
char *stack_pointer_at_trace(void);

/* Shows the trace if the check fails. */
#define CHECK_TRACE(trace, condition) \
    check_at(__FILE__, __LINE__, #condition, (condition) || show_trace(trace))
bool show_trace(const struct trace *trace); /* returns false */

int chain_in(const struct trace *trace);
int frame_in(const struct trace *trace, const void *address);

/* Takes a trace and checks that it passes the caller and the chain. */
void check_here(void);
/* In a handler: the same for the interrupted address and the chain. */
void check_interrupted(void *context);
/* How many samples in a hundred may miss the chain, where tables are lacking or wrong. */
int missed_percent(void);
/* Like check_interrupted, with that allowance. */
void check_sampled(void *context);

/* A relay calls back with its own return address. */
typedef void relay_function(void (*callback)(void *relay_return));
/* Checks each frame of a trace from the callback, and returns the address inside the relay. */
void *check_relay(relay_function *relay);

#ifdef __cplusplus
}
#endif

#endif
