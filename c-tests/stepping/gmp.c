/* A workload in GMP, whose assembly has no tables. */
#include <gmp.h>

static mpz_t a, b, result;

__attribute__((constructor)) static void prepare(void)
{
    mpz_inits(a, b, result, NULL);
    mpz_ui_pow_ui(a, 3, 1500);
    mpz_ui_pow_ui(b, 7, 300);
}

void workload(void)
{
    char text[400];
    mpz_mul(result, a, b);
    mpz_mul(result, b, b);
    mpz_add(result, result, a);
    mpz_tdiv_q(result, result, b);
    mpz_mul_2exp(result, result, 13);
    mpz_gcd(result, result, b);
    mpz_powm_ui(result, a, 21, b);
    mpz_sqrt(result, a);
    mpz_get_str(text, 10, b);
    mpz_set_ui(result, mpz_popcount(a) + mpz_fdiv_ui(a, 1000003));
}
