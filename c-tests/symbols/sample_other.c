#include "sample.h"

static SEPARATE void local(visitor *visit) {
    visit(HERE(NULL));
}

SEPARATE void sample_exported(visitor *visit) {
#line 70000 "generated.y"
    visit(HERE(NULL));
}

/* Follows an exported function, whose name it must not get when its own is stripped. */
SEPARATE void sample_hidden(visitor *visit) {
    inner(visit, HERE(NULL));
    local(visit);
}
