/* liboutwards-throw.so. It holds only the names: the code is in liboutwards.so.0, which it brings in, so a
 * process has one engine. src/libgcc/throw.rs has the table. */

typedef unsigned long word;

extern word (*const __outwards_throw_entries[])(word, word, word);

/* Each must end in a jump, or a throw would begin here. None has more than three arguments. */
#define ENTRY(index, name) \
    word _Unwind_##name(word a, word b, word c) { return __outwards_throw_entries[index](a, b, c); }

/* AddressSanitizer wraps libgcc's function to hear that frames are left. It may not come before ours. */
extern void __asan_handle_no_return(void) __attribute__((weak));
#define RAISING(index, name)                                      \
    word _Unwind_##name(word exception)                           \
    {                                                             \
        if (__asan_handle_no_return)                              \
            __asan_handle_no_return();                            \
        return __outwards_throw_entries[index](exception, 0, 0);  \
    }

RAISING(1, RaiseException)
ENTRY(2, Resume)
RAISING(3, Resume_or_Rethrow)
ENTRY(4, ForcedUnwind)
ENTRY(5, DeleteException)
ENTRY(6, GetGR)
ENTRY(7, SetGR)
ENTRY(8, GetIP)
ENTRY(9, SetIP)
ENTRY(10, GetIPInfo)
ENTRY(11, GetCFA)
ENTRY(12, GetRegionStart)
ENTRY(13, GetLanguageSpecificData)
ENTRY(14, GetDataRelBase)
ENTRY(15, GetTextRelBase)

/* Without it, AddressSanitizer refuses to start behind a preloaded library. */
word __asan_default_options(void)
{
    return __outwards_throw_entries[16](0, 0, 0);
}

__attribute__((constructor)) static void warm_up(void)
{
    __outwards_throw_entries[0](0, 0, 0);
}
