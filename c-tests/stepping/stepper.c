/* usage: stepper TRACER.so FUNCTION WORKLOAD.so
 *
 * Runs the workload one instruction at a time. At each, it takes a trace with FUNCTION, which has
 * the type of backtrace(), and compares it with the calls that were really executed. Prints how
 * many traces were exact, short (true as far as they go) and wrong. One that faults is wrong. */
#include "support.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <stdio.h>

enum { MOST_FRAMES = 128, MOST_SHOWN = 12 };
enum verdict { EXACT, SHORT, WRONG };

static int (*take_trace)(void **frames, int capacity);
static long counts[3];
static void *shown[3][MOST_SHOWN];

/* The calls under way since stepping began, outermost first. */
static struct {
    void *return_address;
    void **slot;
} calls[MOST_FRAMES];
static int depth;
static const unsigned char *previous_ip;

/* The frames beyond those, innermost first. */
static void *outer[2 + CHAIN_LENGTH];

static bool is_call(const unsigned char *code)
{
    if (code[0] == 0x0f && code[1] == 0x05) /* No trap comes between syscall and what follows. */
        code += 2;
    while (code[0] == 0x66 || code[0] == 0x67 || code[0] == 0x3e || code[0] == 0xf2 || code[0] == 0x65 ||
           (sizeof(void *) == 8 && (code[0] & 0xf0) == 0x40))
        code++;
    return code[0] == 0xe8 || (code[0] == 0xff && (code[1] & 0x38) == 0x10);
}

static void follow_calls(void *ip, void **sp)
{
    while (depth > 0 && calls[depth - 1].slot < sp)
        depth--;
    if (previous_ip && is_call(previous_ip) && *sp != ip) {
        REQUIRE(depth < MOST_FRAMES / 2);
        calls[depth].return_address = *sp;
        calls[depth++].slot = sp;
    }
    previous_ip = ip;
}

static enum verdict judge(void *const *frames, int count, void *ip)
{
    int at = find_frame(frames, count, ip);
    if (at < 0)
        return SHORT;
    for (int i = 0; i < depth + (int)COUNT(outer); i++) {
        if (++at == count)
            return SHORT;
        if (frames[at] != (i < depth ? calls[depth - 1 - i].return_address : outer[i - depth]))
            return WRONG;
    }
    return EXACT;
}

static sigjmp_buf before_trace;
static volatile sig_atomic_t tracing;

static void on_fault(int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    if (tracing)
        siglongjmp(before_trace, 1);
    signal(number, SIG_DFL);
}

static enum verdict trace_and_judge(void *ip)
{
    void *frames[MOST_FRAMES];
    if (sigsetjmp(before_trace, 0)) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        return WRONG;
    }
    return judge(frames, take_trace(frames, MOST_FRAMES), ip);
}

static volatile sig_atomic_t stepping;

static void on_step(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
    enum { TRAP_FLAG = 0x100 };
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;

    void *ip = context_ip(context);
    follow_calls(ip, context_sp(context));
    if (depth == 0)
        return;
    tracing = true;
    enum verdict verdict = trace_and_judge(ip);
    tracing = false;
    long earlier = counts[verdict]++;
    if (verdict != EXACT && earlier < MOST_SHOWN)
        shown[verdict][earlier] = ip;
}

static void (*workload)(void);

static NOINLINE void step_through_workload(void)
{
    outer[0] = RETURN_ADDRESS();
    stepping = true;
    __asm__ volatile("int3" ::: "memory");
    workload();
    stepping = false;
}

static NOINLINE void beneath_chain(void)
{
    outer[1] = RETURN_ADDRESS();
    for (int i = 0; i < CHAIN_LENGTH; i++)
        outer[2 + i] = chain_address(i);
    step_through_workload();
}

static void show(const char *kind, void *const *addresses)
{
    for (int i = 0; i < MOST_SHOWN && addresses[i]; i++) {
        Dl_info place;
        if (dladdr(addresses[i], &place))
            say("%s at %s+%#tx", kind, place.dli_fname, (char *)addresses[i] - (char *)place.dli_fbase);
        else
            say("%s at %p", kind, addresses[i]);
    }
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    take_trace = (int (*)(void **, int))load_symbol(argv[1], argv[2], NULL);
    void *frames[1];
    take_trace(frames, 1); /* Other tracers must not make their first call in a handler. */

    void *handle = dlopen(argv[3], RTLD_LAZY);
    if (!handle)
        say("%s", dlerror());
    REQUIRE(handle);
    workload = (void (*)(void))dlsym(handle, "workload");
    REQUIRE(workload);

    on_signal(SIGTRAP, on_step);
    on_signal(SIGSEGV, on_fault);
    call_beneath_chain(beneath_chain);

    show("short", shown[SHORT]);
    show("wrong", shown[WRONG]);
    printf("%ld %ld %ld\n", counts[EXACT], counts[SHORT], counts[WRONG]);
    return 0;
}
