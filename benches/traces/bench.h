/* One measurement of one way to take a trace. main.rs runs it for each workload and subject. */
#include "support.h"

enum { FUNCTIONS = 4096, MAX_DEPTH = 4000, CAPACITY = MAX_DEPTH + 96 };

/* A stack to build: each function records its return address and calls the next. */
struct route;
typedef void route_step(struct route *route, int depth);
struct route {
    route_step *steps[MAX_DEPTH + 1];
    void *returns[MAX_DEPTH + 1];
};

/* functions.c */
extern route_step *const functions[FUNCTIONS];

/* interfaces.c */
struct interface {
    const char *name;
    void (*bind)(void *library);
    void (*start_thread)(void); /* optional */
    int (*trace)(void **frames, int capacity);
    int shortfall; /* by which the stored addresses fall short of return addresses */
};
const struct interface *open_interface(const char *name, const char *library);

/* The return address of the thread's outermost function that has a frame pointer. */
extern __thread void *outermost_return;
