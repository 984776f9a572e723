/* Frames of many shapes, in little code and without the C library. */
typedef struct { long key; const char *name; } Item;

void (*volatile hook)(void *);

static inline __attribute__((always_inline)) long inner(Item *item)
{
    hook(item);
    return item->key;
}

static inline __attribute__((always_inline)) long outer(long key)
{
    Item item = { key, 0 };
    return key > 3 ? inner(&item) : key;
}

long saves(long a, long b, long c) __asm__("saves");
long saves(long a, long b, long c)
{
    if (__builtin_expect(a < 0, 0))
        __builtin_trap();
    return a ? outer(a) * outer(b) + (c > 1) + a : b;
}

void grows(unsigned size)
{
    char aligned[64] __attribute__((aligned(64)));
    hook(aligned);
    hook(__builtin_alloca(size));
}

long chooses(int which)
{
    char large[5000];
    switch (which) {
    case 0: hook(large); return 7;
    case 1: return saves(1, 2, 3);
    case 2: grows(9); break;
    case 3: hook(0); break;
    case 4: return outer(which + (long)hook);
    }
    return 0;
}

#ifdef __cplusplus
template <typename T, int N> struct Box {
    __attribute__((noinline)) long operator()(T value) { return [&] { return outer(value + N); }(); }
};
template struct Box<short, 3>;
#endif

/* Names in Rust's two manglings and in GHC's. */
void legacy(void) __asm__("_ZN4core3fmt5write17h0123456789abcdefE");
void legacy(void) { hook(0); }
void current(void) __asm__("_RINvNtC3std3mem8align_ofjE");
void current(void) { grows(2); }
void haskell(void) __asm__("base_GHCziBase_zpzp_info");
void haskell(void) { grows(1); }
