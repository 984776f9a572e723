/* A workload in libsodium, whose assembly has no tables and frames of a computed size. */
typedef unsigned char byte;
int crypto_stream_salsa20_xor(byte *to, const byte *from, unsigned long long size, const byte *nonce,
                              const byte *key);
int crypto_onetimeauth(byte *tag, const byte *from, unsigned long long size, const byte *key);

static unsigned char data[1500], key[32] = { 1 };

/* Without sodium_init(), the library keeps to its baseline code, which is the assembly. */
void workload(void)
{
    crypto_stream_salsa20_xor(data, data, sizeof data, key, key);
    crypto_onetimeauth(data, data, 100, key);
}
