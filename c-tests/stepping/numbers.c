/* A workload in glibc's multiple-precision assembly, where some tables leave out the pushes. */
#include <stdio.h>
#include <stdlib.h>

void workload(void)
{
    char text[400];
    snprintf(text, sizeof text, "%.30e", 1.234567e200);
    if (strtod(text, NULL) < 1e200 || strtod("1.2345678901234567890123456789e-250", NULL) > 1)
        abort();
}
