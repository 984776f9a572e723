/* interpreter [SCRIPT]
 *
 * Runs a tiny stack language whose calls appear among the native frames of traces and crash reports.
 * Each line of a script defines a word: its name, and then numbers and other words. `main` runs first.
 *
 *     +  dup   add, and copy, the top of the stack
 *     apply    has C call the word whose number is on top; 'WORD pushes that number
 *     trace    prints a trace
 *     peek     reads the byte at the address on top, which is a way to crash */
#define _GNU_SOURCE
#include <err.h>
#include <outwards.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char demonstration[] = "inner 1 trace\n"
                                    "middle 2 inner +\n"
                                    "outer 'middle apply dup +\n"
                                    "main outer\n";

enum operation { ADD, DUP, APPLY, TRACE, PEEK, PUSH, CALL, RETURN };
static const char *const builtins[] = { "+", "dup", "apply", "trace", "peek" };

struct instruction {
    enum operation operation;
    long operand;
};

enum { MOST_WORDS = 64, LONGEST_WORD = 64, DEEPEST = 64 };

static struct word {
    char *name;
    struct instruction code[LONGEST_WORD];
} words[MOST_WORDS];
static long word_count, values[DEEPEST], value_count;

/* A call of a word. It lies in the native frame of the `run` that carries it out. */
struct call {
    const struct instruction *volatile at;
    struct call *caller;
};

/* An interpreter with threads would keep one for each, and find it by `query->thread`. */
static struct call *volatile innermost;

/* ---- What outwards needs ---- */

static uint64_t next_frame(void *data, outwards_interpreter_query *query)
{
    const struct call *last = query->position, *call = last ? last->caller : innermost;
    (void)data;
    if ((uintptr_t)call < query->stack_start || (uintptr_t)call >= query->stack_end)
        return 0;
    query->position = call;
    return (uintptr_t)call->at;
}

static void check(int status)
{
    if (status < 0)
        errx(1, "%s", outwards_strerror(status));
}

/* Gives the word's instructions a name and lines. They last as long as the process. */
static void describe(const struct word *word, const outwards_code_line *lines, size_t count)
{
    outwards_code code = {
        .size = sizeof code, .name = word->name, .start = (uintptr_t)word->code,
        .length = sizeof word->code, .lines = lines, .line_count = count,
    };
    outwards_registration *registration;
    check(outwards_register_code(&code, &registration));
}

/* ---- The interpreter ---- */

static long pop(void)
{
    if (value_count == 0)
        errx(1, "the stack is empty");
    return values[--value_count];
}

static void push(long value)
{
    if (value_count == DEEPEST)
        errx(1, "the stack is full");
    values[value_count++] = value;
}

static void print_trace(void)
{
    outwards_frame frames[256];
    size_t count;
    int end = outwards_trace(NULL, frames, 256, &count);
    check(outwards_print(NULL, frames, count, end, NULL, STDOUT_FILENO));
}

static void enter(struct call *call, long word)
{
    if (word < 0 || word >= word_count)
        errx(1, "there is no word %ld", word);
    *call = (struct call){ words[word].code, innermost };
    /* A signal may come between any two instructions, and must find the call whole. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    innermost = call;
}

static void run(long word)
{
    struct call calls[DEEPEST], *call = calls;
    for (enter(call, word);; call->at++) {
        while (call->at->operation == CALL) {
            if (++call == calls + DEEPEST)
                errx(1, "calls are nested too deeply");
            enter(call, call[-1].at->operand);
        }
        switch (call->at->operation) {
        case ADD: push(pop() + pop()); break;
        case DUP: push(pop()), push(values[value_count - 1]); break;
        case APPLY: run(pop()); break;
        case TRACE: print_trace(); break;
        case PEEK: push(*(volatile char *)pop()); break;
        case PUSH: push(call->at->operand); break;
        default:
            innermost = call->caller;
            if (call-- == calls)
                return;
        }
    }
}

static long find_word(const char *name)
{
    for (long word = 0; word < word_count; word++)
        if (strcmp(words[word].name, name) == 0)
            return word;
    errx(1, "%s is not defined", name);
}

static struct instruction compile(const char *token)
{
    for (enum operation operation = 0; operation < PUSH; operation++)
        if (strcmp(token, builtins[operation]) == 0)
            return (struct instruction){ operation, 0 };
    char *end;
    long number = strtol(token, &end, 0);
    if (*token == '\'' || !*end)
        return (struct instruction){ PUSH, *end ? find_word(token + 1) : number };
    return (struct instruction){ CALL, find_word(token) };
}

static void define(char *text, const char *file, uint32_t line)
{
    static const char blanks[] = " \t\r\n";
    char *token = strtok(text, blanks);
    if (!token)
        return;
    if (word_count == MOST_WORDS)
        errx(1, "there are too many words");
    struct word *word = &words[word_count++];
    if (!(word->name = strdup(token)))
        err(1, "cannot allocate");
    outwards_code_line lines[LONGEST_WORD];
    size_t count = 0;
    for (; (token = strtok(NULL, blanks)); count++) {
        if (count + 1 == LONGEST_WORD)
            errx(1, "%s is too long", word->name);
        word->code[count] = compile(token);
        lines[count] = (outwards_code_line){ count * sizeof *word->code, file, line, token - text + 1 };
    }
    word->code[count].operation = RETURN;
    describe(word, lines, count);
}

int main(int argc, char **argv)
{
    const char *file = argc > 1 ? argv[1] : "demonstration";
    FILE *script = argc > 1 ? fopen(file, "r") : fmemopen((void *)demonstration, strlen(demonstration), "r");
    if (!script)
        err(1, "cannot open %s", file);
    char *text = NULL;
    size_t room = 0;
    for (uint32_t line = 1; getline(&text, &room, script) > 0; line++)
        define(text, file, line);
    free(text);
    fclose(script);

    outwards_interpreter *interpreter;
    check(outwards_register_interpreter(next_frame, NULL, &interpreter));
    check(outwards_report_on_signal(OUTWARDS_FATAL_SIGNALS));
    run(find_word("main"));
    outwards_unregister_interpreter(interpreter);
}
