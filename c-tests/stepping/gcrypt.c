/* A workload in the assembly of libgcrypt. */
#include <gcrypt.h>
#include <stdlib.h>

enum { KINDS = 5 };
static const int digests[KINDS] = { GCRY_MD_SHA1, GCRY_MD_SHA256, GCRY_MD_SHA512,
                                    GCRY_MD_BLAKE2B_512, GCRY_MD_CRC32 };
static const int algorithms[KINDS][2] = {
    { GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_GCM },
    { GCRY_CIPHER_CHACHA20, GCRY_CIPHER_MODE_POLY1305 },
    { GCRY_CIPHER_CAMELLIA256, GCRY_CIPHER_MODE_CTR },
    { GCRY_CIPHER_SERPENT256, GCRY_CIPHER_MODE_CTR },
    { GCRY_CIPHER_TWOFISH, GCRY_CIPHER_MODE_CTR },
};

static gcry_cipher_hd_t ciphers[KINDS];
static gcry_mpi_t number, product;
static unsigned char data[512], digest[64];

__attribute__((constructor)) static void prepare(void)
{
    gcry_check_version(NULL);
    for (int i = 0; i < KINDS; i++) {
        if (gcry_cipher_open(&ciphers[i], algorithms[i][0], algorithms[i][1], 0) ||
            gcry_cipher_setkey(ciphers[i], data, 32) ||
            (i < 2 && gcry_cipher_setiv(ciphers[i], data, 12)))
            abort();
    }
    number = gcry_mpi_set_ui(NULL, 12345);
    product = gcry_mpi_new(0);
    gcry_mpi_set_bit(number, 700);
}

void workload(void)
{
    for (int i = 0; i < KINDS; i++) {
        gcry_md_hash_buffer(digests[i], digest, data, 200);
        if (gcry_cipher_encrypt(ciphers[i], data, sizeof data, NULL, 0))
            abort();
    }
    gcry_mpi_mul(product, number, number);
    gcry_mpi_mod(product, product, number);
}
