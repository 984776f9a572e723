/* A workload in zstd, whose Huffman decoder is assembly without tables. */
#include <stdlib.h>
#include <zstd.h>

static unsigned char plain[6000], packed[8000];
static size_t packed_size;

__attribute__((constructor)) static void prepare(void)
{
    /* Skewed bytes with few repeats make one large block of Huffman-coded literals. */
    unsigned seed = 1;
    for (size_t i = 0; i < sizeof plain; i++)
        plain[i] = rand_r(&seed) % 32 + rand_r(&seed) % 32;
    packed_size = ZSTD_compress(packed, sizeof packed, plain, sizeof plain, 3);
}

void workload(void)
{
    if (ZSTD_decompress(plain, sizeof plain, packed, packed_size) != sizeof plain)
        abort();
}
