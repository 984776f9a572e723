/* What stable Rust cannot say: a thread-local variable that never allocates, a call that can be
 * left from any depth, and the layout of a signal's context. */

/* The fortified longjmp refuses to leave one stack for another. */
#undef _FORTIFY_SOURCE
#define _XOPEN_SOURCE 700
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>

/* In glibc the default model calls malloc on a thread's first access to a dlopened library's
 * variable. In musl it never does, and dlopen refuses the other. */
#ifdef __GLIBC__
#define NEVER_ALLOCATES __attribute__((tls_model("initial-exec")))
#else
#define NEVER_ALLOCATES
#endif

/* Each symbol is a Rust one: the prefix from build.rs, then the name's length and the name. */
#define SYMBOL(name) __asm__(SYMBOL_PREFIX name)

void *thread_state(void) SYMBOL("12thread_state");
void call_with_escape(void (*)(void *), void *, void **) SYMBOL("16call_with_escape");
void escape_to(void *) SYMBOL("9escape_to");
void remove_from_mask(ucontext_t *, int) SYMBOL("16remove_from_mask");
void *linked_rendezvous(void) SYMBOL("17linked_rendezvous");

/* The size is that of `ThreadState` in thread.rs. */
static __thread uintptr_t state[10] NEVER_ALLOCATES;

void *thread_state(void)
{
    return state;
}

/* Calls job(argument), after storing in *escape what escape_to needs to end it. */
void call_with_escape(void (*job)(void *), void *argument, void **escape)
{
    jmp_buf here;
    *escape = &here;
    if (!_setjmp(here))
        job(argument);
    *escape = 0;
}

void escape_to(void *escape)
{
    _longjmp(*(jmp_buf *)escape, 1);
}

/* Only the C library's headers know where every processor's context has its mask. */
void remove_from_mask(ucontext_t *context, int number)
{
    if (sigismember(&context->uc_sigmask, number) == 1)
        sigdelset(&context->uc_sigmask, number);
}

/* A static program cannot look the loader's structure up by name, and may lack it. */
void *linked_rendezvous(void)
{
    extern char _r_debug[] __attribute__((weak));
    return _r_debug;
}
