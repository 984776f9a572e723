/* measure COMMAND...: runs it, and prints its processor time in ms and its peak memory in MiB to
 * standard error. A child starts with its parent's peak, so the parent must be this small. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc > 1 && fork() == 0)
        return execvp(argv[1], argv + 1);
    int status = 1;
    struct rusage used = { 0 };
    wait3(&status, 0, &used);
    double seconds = used.ru_utime.tv_sec + used.ru_stime.tv_sec;
    fprintf(stderr, "\n%f %f", 1e3 * seconds + (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e3, used.ru_maxrss / 1024.0);
    return status != 0;
}
