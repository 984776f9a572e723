/* usage: coredump CORE PROGRAM
 *
 * Prints the stack traces that systemd-coredump would log, through the function of systemd's
 * library that makes them. The service itself cannot be installed without taking over the
 * machine's core dumps. */
#include "support.h"

#include <fcntl.h>
#include <stdio.h>

int parse_elf_object(int fd, const char *program, bool is_private, char **text, void **packages);

int main(UNUSED int argc, char **argv)
{
    char *text;
    void *packages;
    REQUIRE(parse_elf_object(open(argv[1], O_RDONLY), argv[2], false, &text, &packages) >= 0);
    fputs(text, stdout);
}
