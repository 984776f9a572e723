/* A sample to be built in many forms. Each of its calls to `visit` says where it is. */
#ifndef SAMPLE_H
#define SAMPLE_H

#include <stddef.h>

/* One function of a chain of inlined calls. */
struct place {
    const char *function, *file;
    int line;
    const struct place *inlined_into;
};

#define HERE(inlined_into) (&(const struct place){__func__, __FILE__, __LINE__, inlined_into})
#define INLINED static inline __attribute__((always_inline))
#define SEPARATE __attribute__((noinline, used))
#define HIDDEN __attribute__((visibility("hidden")))

typedef void visitor(const struct place *);

/* Makes 6 visits: 3 from exported functions, and 4 inlined calls deep in all. */
void sample_run(visitor *visit);
HIDDEN void sample_hidden(visitor *visit);
void sample_exported(visitor *visit);

INLINED void inner(visitor *visit, const struct place *caller) {
    visit(HERE(caller));
}

INLINED void outer(visitor *visit, const struct place *caller) {
    inner(visit, HERE(caller));
}

#endif
