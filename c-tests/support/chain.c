/* Return addresses recorded without any unwinder. */
#include "support.h"

static __thread void *chain[CHAIN_LENGTH];

static NOINLINE void chain_inner(void (*function)(void))
{
    chain[0] = RETURN_ADDRESS();
    function();
}

static NOINLINE void chain_middle(void (*function)(void))
{
    chain[1] = RETURN_ADDRESS();
    chain_inner(function);
}

NOINLINE void call_beneath_chain(void (*function)(void))
{
    void *outer[CHAIN_LENGTH];
    memcpy(outer, chain, sizeof chain);
    chain[2] = RETURN_ADDRESS();
    chain_middle(function);
    memcpy(chain, outer, sizeof chain);
}

void *chain_address(int index)
{
    return chain[index];
}

int find_chain(void *const *frames, int count)
{
    for (int i = 0; i + CHAIN_LENGTH <= count; i++)
        if (memcmp(frames + i, chain, sizeof chain) == 0)
            return i;
    return -1;
}

int find_frame(void *const *frames, int count, const void *address)
{
    for (int i = 0; i < count; i++)
        if (frames[i] == address)
            return i;
    return -1;
}
