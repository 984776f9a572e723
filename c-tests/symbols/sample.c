#include "sample.h"

#ifdef DEAD_CODE
/* The linker discards this, and leaves its lines at address 0, from where they reach live code. */
#define FOUR(code) code code code code
HIDDEN void discarded(visitor *visit) {
    FOUR(FOUR(FOUR(FOUR(FOUR(FOUR(visit(NULL);))))))
}
#endif

static SEPARATE void local(visitor *visit) {
    outer(visit, HERE(NULL));
}

void sample_run(visitor *visit) {
    visit(HERE(NULL));
    inner(visit, HERE(NULL));
    local(visit);
    sample_hidden(visit);
    sample_exported(visit);
}
