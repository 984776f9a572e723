/* Which addresses are code, by the kernel's word and not the library's. */
#ifndef CODE_H
#define CODE_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* Whether the address is executable, or ever was: V8 and LuaJIT take that right away while they
 * write. One thread at a time. */
bool is_code(uintptr_t address);
/* Whether the bytes before the address can be a call instruction. */
bool follows_call(uintptr_t address);

#pragma GCC visibility pop

#endif
