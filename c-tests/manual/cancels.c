/* Linked with the system's -lunwind, which gets libgcc's contexts when a thread is cancelled. */
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <stdio.h>

#include "support.h"

/* glibc's stdio has a personality routine, which asks about the context. */
static void *reads(void *stream)
{
    char line[8];
    pthread_cancel(pthread_self());
    return fgets(line, sizeof line, stream);
}

static void a_thread_is_cancelled_in_stdio(void)
{
    int ends[2];
    pthread_t thread;
    void *result;
    REQUIRE(pipe(ends) == 0 && pthread_create(&thread, NULL, reads, fdopen(ends[0], "r")) == 0);
    REQUIRE(pthread_join(thread, &result) == 0);
    CHECK_PTR(result, PTHREAD_CANCELED);
}

static void what_is_no_cursor_is_refused(void)
{
    unw_cursor_t blank = { { 0 } }, *cursors[] = { &blank, NULL };
    for (size_t at = 0; at < COUNT(cursors); at++) {
        unw_word_t word;
        unw_proc_info_t info;
        char name[8];
        CHECK_EQ(unw_step(cursors[at]), -UNW_EINVAL);
        CHECK_EQ(unw_get_reg(cursors[at], UNW_REG_IP, &word), -UNW_EINVAL);
        CHECK_EQ(unw_set_reg(cursors[at], UNW_REG_IP, 0), -UNW_EINVAL);
        CHECK_EQ(unw_get_proc_info(cursors[at], &info), -UNW_EINVAL);
        CHECK_EQ(unw_get_proc_name(cursors[at], name, sizeof name, &word), -UNW_EINVAL);
        CHECK_EQ(unw_resume(cursors[at]), -UNW_EINVAL);
    }
}

MAIN(CASE(a_thread_is_cancelled_in_stdio), CASE(what_is_no_cursor_is_refused))
