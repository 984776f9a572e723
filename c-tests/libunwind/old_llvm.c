/* Calls its own unw_init_local through the PLT, as LLVM's libunwind up to release 8 does to throw. */
int unw_init_local(void *cursor, void *context)
{
    return cursor && context ? 77 : 0;
}

int init_own(void)
{
    long cursor[33], context[21] = { 0 };
    volatile int result = unw_init_local(cursor, context);
    return result;
}
