/* A workload in the assembly of OpenSSL's libcrypto. */
#include <openssl/bn.h>
#include <openssl/evp.h>
#include <stdlib.h>

static const char *const digest_names[] = { "MD5", "SHA1", "SHA256", "SHA512", "SHA3-256" };
static const char *const cipher_names[] = { "AES-128-CBC", "AES-256-GCM", "AES-128-CTR",
                                            "ChaCha20-Poly1305", "CAMELLIA-128-CBC" };
enum { KINDS = 5 };

static EVP_MD *digests[KINDS];
static EVP_CIPHER_CTX *ciphers[KINDS];
static BIGNUM *number, *exponent, *modulus;
static BN_CTX *scratch;
static BN_MONT_CTX *montgomery;
static unsigned char input[640], output[700];

__attribute__((constructor)) static void prepare(void)
{
    for (int i = 0; i < KINDS; i++) {
        digests[i] = EVP_MD_fetch(NULL, digest_names[i], NULL);
        ciphers[i] = EVP_CIPHER_CTX_new();
        EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, cipher_names[i], NULL);
        if (!digests[i] || !EVP_EncryptInit_ex2(ciphers[i], cipher, input, input, NULL))
            abort();
    }
    modulus = BN_get_rfc2409_prime_1024(NULL);
    number = BN_get_rfc2409_prime_768(NULL);
    scratch = BN_CTX_new();
    montgomery = BN_MONT_CTX_new();
    if (!BN_dec2bn(&exponent, "11") || !BN_MONT_CTX_set(montgomery, modulus, scratch))
        abort();
}

void workload(void)
{
    for (int i = 0; i < KINDS; i++) {
        int length;
        if (!EVP_Digest(input, 200, output, NULL, digests[i], NULL) ||
            !EVP_EncryptUpdate(ciphers[i], output, &length, input, sizeof input))
            abort();
    }
    if (!BN_mod_exp_mont(number, number, exponent, modulus, scratch, montgomery))
        abort();
}
