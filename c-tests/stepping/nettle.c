/* A workload in Nettle, whose assembly has no tables. */
#include <nettle/nettle-meta.h>
#include <stddef.h>

static _Alignas(64) unsigned char context[8192], data[256];

void workload(void)
{
    const struct nettle_hash *hashes[] = { &nettle_md5, &nettle_sha1, &nettle_sha256,
                                           &nettle_sha512, &nettle_sha3_256, NULL };
    for (const struct nettle_hash **hash = hashes; *hash; hash++) {
        (*hash)->init(context);
        (*hash)->update(context, 100, data);
        (*hash)->digest(context, (*hash)->digest_size, data);
    }
    const struct nettle_cipher *ciphers[] = { &nettle_aes256, &nettle_camellia128,
                                              &nettle_serpent128, NULL };
    for (const struct nettle_cipher **cipher = ciphers; *cipher; cipher++) {
        (*cipher)->set_encrypt_key(context, data);
        (*cipher)->encrypt(context, 80, data, data);
    }
    const struct nettle_aead *modes[] = { &nettle_gcm_aes128, &nettle_chacha_poly1305, NULL };
    for (const struct nettle_aead **mode = modes; *mode; mode++) {
        (*mode)->set_encrypt_key(context, data);
        (*mode)->set_nonce(context, data);
        (*mode)->encrypt(context, sizeof data, data, data);
        (*mode)->digest(context, (*mode)->digest_size, data);
    }
}
