/* What stable Rust cannot say: functions with a list of arguments, and a call that leaves no frame
 * on any processor that has such calls. */

#include <stdarg.h>
#include <stddef.h>

/* The message of a `Lease` in signal_stack.rs. */
struct start {
    void (*adopt)(struct start *);
    void *(*routine)(void *);
    void *argument;
};

/* A routine of thrd_create returns an int, in the same register. */
void *outwards_start_thread(struct start *lease)
{
    void *(*routine)(void *) = lease->routine;
    void *argument = lease->argument;
    lease->adopt(lease);
    return routine(argument);
}

typedef long system_call(long, long, long, long, long, long, long);

system_call *(*outwards_choose_syscall)(long number);

long outwards_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    return outwards_choose_syscall(number)(number, a, b, c, d, e, f);
}

/* Our execv, execvp and execve. */
struct {
    int (*plain)(const char *, const char **);
    int (*searching)(const char *, const char **);
    int (*with_variables)(const char *, const char **, const char **);
} outwards_exec_arrays;

/* Declares `arguments`, and leaves `list` just past the null pointer that ends them. */
#define GATHER(first)                                                     \
    va_list list;                                                         \
    size_t count = 1;                                                     \
    va_start(list, first);                                                \
    for (const char *each = first; each; each = va_arg(list, char *))     \
        count++;                                                          \
    va_end(list);                                                         \
    const char *arguments[count];                                         \
    arguments[0] = first;                                                 \
    va_start(list, first);                                                \
    for (size_t at = 1; at < count; at++)                                 \
        arguments[at] = va_arg(list, char *)

int outwards_execl(const char *path, const char *first, ...)
{
    GATHER(first);
    va_end(list);
    return outwards_exec_arrays.plain(path, arguments);
}

int outwards_execlp(const char *file, const char *first, ...)
{
    GATHER(first);
    va_end(list);
    return outwards_exec_arrays.searching(file, arguments);
}

int outwards_execle(const char *path, const char *first, ...)
{
    GATHER(first);
    const char **variables = va_arg(list, const char **);
    va_end(list);
    return outwards_exec_arrays.with_variables(path, arguments, variables);
}
