/* Names stored JSON crash reports of stripped programs, and prints them as text.
 *
 *     name-report [DEBUG_FILE...] < reports.json
 */
#include <outwards.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const char *const *files = (const char *const *)argv + 1;
    char *text = NULL, why[4096];
    size_t size = 0;
    for (size_t capacity = 1 << 16; !feof(stdin); capacity *= 2) {
        char *larger = realloc(text, capacity);
        if (larger)
            size += fread((text = larger) + size, 1, capacity - size, stdin);
        if (!larger || ferror(stdin)) {
            perror("name-report");
            free(text);
            return EXIT_FAILURE;
        }
    }
    int status = outwards_print_stored(text, size, files, argc - 1, NULL, STDOUT_FILENO);
    if (status < 0) {
        outwards_explain_stored(text, size, why, sizeof why);
        fprintf(stderr, "name-report: %s\n%s", outwards_strerror(status), why);
    }
    free(text);
    return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
