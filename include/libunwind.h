/* libunwind's interface, as outwards provides it. Link with -loutwards.
 *
 * Define UNW_LOCAL_ONLY first to use the names of libunwind's local library; both sets of names
 * can do everything. Unless a function says otherwise, it returns 0 or a negated unw_error_t.
 * Calls on a cursor of this process are async-signal-safe, the first one included. A cursor belongs
 * to one thread at a time. */
#ifndef LIBUNWIND_H
#define LIBUNWIND_H

#include <inttypes.h>
#include <stddef.h>
#include <sys/types.h>
#include <ucontext.h>

#if defined __x86_64__
#include "libunwind-x86_64.h"
#elif defined __aarch64__
#include "libunwind-aarch64.h"
#elif defined __i386__
#include "libunwind-x86.h"
#elif defined __arm__
#include "libunwind-arm.h"
#elif defined __powerpc64__
#include "libunwind-ppc64.h"
#elif defined __powerpc__
#include "libunwind-ppc32.h"
#elif defined __riscv && __riscv_xlen == 64
#include "libunwind-riscv.h"
#elif defined __s390x__
#include "libunwind-s390x.h"
#else
#error "outwards does not provide libunwind's interface on this processor"
#endif

#endif
