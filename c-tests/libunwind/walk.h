/* What the libunwind tests share. */
#ifndef WALK_H
#define WALK_H

#include <libunwind.h>

#include "support.h"

enum { MOST_FRAMES = 128 };

struct walk {
    int count;
    int end; /* The result of the last step. */
    void *ip[MOST_FRAMES];
};

static inline unw_word_t reg(unw_cursor_t *cursor, int number)
{
    unw_word_t value;
    CHECK_EQ(unw_get_reg(cursor, number, &value), 0);
    return value;
}

/* Steps a copy of the cursor to the end. The first address is the cursor's own. */
static inline struct walk walk_from(unw_cursor_t cursor)
{
    struct walk walk = { 0, 0, { 0 } };
    do
        walk.ip[walk.count++] = (void *)reg(&cursor, UNW_REG_IP);
    while ((walk.end = unw_step(&cursor)) > 0 && walk.count < MOST_FRAMES);
    return walk;
}

static inline void check_whole(struct walk walk)
{
    CHECK_EQ(walk.end, 0);
    CHECK(find_chain(walk.ip, walk.count) > 0);
}

static inline void check_name(unw_cursor_t *cursor, const char *expected)
{
    char name[128];
    CHECK_EQ(unw_get_proc_name(cursor, name, sizeof name, NULL), 0);
    CHECK_STR(name, expected);
}

/* Declares `context`, and a `cursor` at the current function. */
#define CURSOR_HERE                        \
    unw_context_t context;                 \
    unw_cursor_t cursor;                   \
    CHECK_EQ(unw_getcontext(&context), 0); \
    CHECK_EQ(unw_init_local(&cursor, &context), 0)

#endif
