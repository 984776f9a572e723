/* Many distinct functions, in the mix of frame shapes that optimised code has. */
#include "bench.h"

#include <alloca.h>

#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

/* Half of the functions keep data in the frame pointer's register, so they have to save it. */
#ifdef FRAME_POINTERS
#define USE_REGISTERS() __asm__ volatile("" ::: "rbx", "r14")
#else
#define USE_REGISTERS() __asm__ volatile("movq $-1, %%rbp" ::: "rbx", "rbp")
#endif

/* Numbers are octal, so that pasting digits counts. One frame in 16 has no fixed size. */
#define DEFINE(number)                                                   \
    static NOINLINE void function##number(struct route *route, int depth) \
    {                                                                    \
        char locals[16 + number * 11 % 13 * 16];                         \
        KEEP(locals);                                                    \
        if (number % 16 == 0)                                            \
            KEEP(alloca(32 + depth % 8 * 16));                           \
        if (number % 2)                                                  \
            USE_REGISTERS();                                             \
        route->returns[depth] = RETURN_ADDRESS();                        \
        route->steps[depth + 1](route, depth + 1);                       \
    }
#define LIST(number) function##number,

#define DIGIT1(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7)
#define DIGIT2(F, n) \
    DIGIT1(F, n##0) DIGIT1(F, n##1) DIGIT1(F, n##2) DIGIT1(F, n##3) \
    DIGIT1(F, n##4) DIGIT1(F, n##5) DIGIT1(F, n##6) DIGIT1(F, n##7)
#define DIGIT3(F, n) \
    DIGIT2(F, n##0) DIGIT2(F, n##1) DIGIT2(F, n##2) DIGIT2(F, n##3) \
    DIGIT2(F, n##4) DIGIT2(F, n##5) DIGIT2(F, n##6) DIGIT2(F, n##7)
#define ALL(F) \
    DIGIT3(F, 00) DIGIT3(F, 01) DIGIT3(F, 02) DIGIT3(F, 03) \
    DIGIT3(F, 04) DIGIT3(F, 05) DIGIT3(F, 06) DIGIT3(F, 07)

ALL(DEFINE)
route_step *const functions[FUNCTIONS] = { ALL(LIST) };
