#include "support.h"

enum { RUNGS = 6 };
/* The return address of each function `rungN`. */
extern void *volatile rung_returns[RUNGS];
void descend_ladder(void);
