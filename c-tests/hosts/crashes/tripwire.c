/* Preloaded, this makes a program fault when it opens a file called "tripwire". */
#undef _FORTIFY_SOURCE
#include <linux/fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

void faulting_function(void);

int open(const char *path, int flags, int mode)
{
    if (!strcmp(basename(path), "tripwire"))
        faulting_function();
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int open64(const char *path, int flags, int mode) __attribute__((alias("open")));
