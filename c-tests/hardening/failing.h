/* Does a piece of work again and again, each time in a new process and with a later one of the
 * library's system calls failing. With FAIL_ALLOCATIONS set, its allocations fail instead. */
#ifndef FAILING_H
#define FAILING_H

#include "support.h"

/* The first round has no failure, and its answers are the right ones. In each other round `work`
 * runs twice: with the failure, and after it. No round may leak a descriptor. */
void fail_each(void (*work)(void));

/* Whether nothing excuses an error or a short answer. */
bool must_succeed(void);
/* Whether rt_sigprocmask has failed. A crash report may then start in the handler. */
bool was_probe_refused(void);
/* Whether a status is 0. Checks that any other is an error, and has an excuse. */
bool succeeded(int status);

/* Answers are told apart by a topic and a number. With an excuse, they may lack their end. */
void check_answer(const char *topic, int number, const void *bytes, size_t size);
/* The addresses, functions and lines of the JSON in a file, which is then emptied. With an
 * excuse, any may be missing. Returns all that the file held. */
const char *check_report(const char *topic, int file);

#endif
