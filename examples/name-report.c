/* Names stored JSON crash reports of stripped programs, and prints them as text.
 *
 *     name-report [DEBUG_FILE...] < reports.json
 */
#define _POSIX_C_SOURCE 200809L
#include <outwards.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const char *const *files = (const char *const *)argv + 1;
    char *line = NULL;
    size_t capacity = 0;
    ssize_t size;
    int result = EXIT_SUCCESS;
    for (int number = 1; (size = getline(&line, &capacity, stdin)) > 0; number++) {
        if (line[strspn(line, " \t\r\n")] == '\0')
            continue;
        int status = outwards_print_stored(line, size, files, argc - 1, NULL, STDOUT_FILENO);
        if (status < 0) {
            fprintf(stderr, "name-report: line %d: %s\n", number, outwards_strerror(status));
            result = EXIT_FAILURE;
        }
    }
    free(line);
    return result;
}
