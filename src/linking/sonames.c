/* The libraries that have libunwind's sonames. They only bring in liboutwards.so.0, so a process has
 * one engine however many of them it loads.
 *
 * That library then follows the C library in the search order, which matters for the one name that
 * both define. On PowerPC a call to another module always leaves a frame, so there the C library's stays. */

#ifndef __powerpc__
int unw_backtrace(void **buffer, int size);

/* Must be compiled to a jump, or traces would begin here. */
int backtrace(void **buffer, int size)
{
    return unw_backtrace(buffer, size);
}
#endif
