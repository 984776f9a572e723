/* A program with a bug, which knows nothing of outwards. `make demo` runs it like this:
 *
 *     LD_PRELOAD=target/release/liboutwards.so OUTWARDS_SIGNALS=fatal target/examples/crash
 */
#include <stdio.h>
#include <stdlib.h>

struct planet {
    const char *name;
    const double *mass;
};

static double mass_of(const struct planet *planet)
{
    return *planet->mass;
}

static int by_mass(const void *left, const void *right)
{
    double a = mass_of(left), b = mass_of(right);
    return (a > b) - (a < b);
}

int main(void)
{
    static const double earth = 5.97e24;
    struct planet planets[] = { { "Earth", &earth }, { "Planet Nine", NULL } };
    qsort(planets, 2, sizeof *planets, by_mass);
    printf("%s is the lightest\n", planets[0].name);
    return 0;
}
