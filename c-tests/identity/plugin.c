/* A plugin in many builds. NAME names its inner functions, and LINE is the line of their code.
 * Builds that differ only in those have the same loaded bytes; VALUE changes code past the first
 * pages. */
#define JOIN(a, b) a##b
#define NAMED(prefix, name) JOIN(prefix, name)
#ifndef VALUE
#define VALUE 1
#endif
#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

__asm__(".pushsection .text\n.fill 16384, 1, 0\n.popsection");

#line LINE
static inline __attribute__((always_inline)) int NAMED(inlined_, NAME)(int (*call)(void)) { return call() + VALUE; }
#line LINE
static APART int NAMED(inner_, NAME)(int (*call)(void)) { return NAMED(inlined_, NAME)(call); }
#line LINE
static APART int NAMED(other_, NAME)(int (*call)(void)) { return NAMED(inlined_, NAME)(call) * 3; }

int entry(int (*call)(void), int is_other)
{
    return (is_other ? NAMED(other_, NAME)(call) : NAMED(inner_, NAME)(call)) + 1;
}
