/* A workload in x86-64 code that lies in no module, with and without frame records. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static const char code[] =
    /*  0: push %rbp; mov %rsp,%rbp; sub $32,%rsp; dec %edi; js 1f; call 0; call 32; 1: leave; ret */
    "\x55\x48\x89\xe5\x48\x83\xec\x20\xff\xcf\x78\x0a\xe8\xef\xff\xff\xff\xe8\x0a\0\0\0\xc9\xc3"
    "\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc"
    /* 32: push %rbx; sub $16,%rsp; call 48; add $16,%rsp; pop %rbx; ret */
    "\x53\x48\x83\xec\x10\xe8\x06\0\0\0\x48\x83\xc4\x10\x5b\xc3"
    /* 48: mov $8,%ecx; 1: dec %ecx; jne 1b; ret */
    "\xb9\x08\0\0\0\xff\xc9\x75\xfc\xc3";

static void (*generated)(int depth);

__attribute__((constructor)) static void generate(void)
{
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        abort();
    generated = (void (*)(int))memcpy(page, code, sizeof code);
}

void workload(void)
{
    for (int depth = 0; depth < 20; depth++)
        generated(depth);
}
