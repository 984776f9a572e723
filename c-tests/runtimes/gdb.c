/* Objects in this process's GDB JIT interface. */
#include "object_list.h"

static uint32_t line_with(const char *mark)
{
    FILE *source = fopen(getenv("SOURCE"), "r");
    REQUIRE(source);
    uint32_t line = 1;
    for (char text[200]; fgets(text, sizeof text, source) && !strstr(text, mark);)
        line++;
    fclose(source);
    return line;
}

static void has_names_lines_and_inlined_calls(void)
{
    uint64_t code = map_code(4096);
    add_object(code);
    outwards_frame frame = { code, OUTWARDS_FRAME_EXACT };
    uint32_t innermost = line_with("/* innermost */");
    while (frame.address < code + 512 && locate_frame(NULL, frame, 0).line != innermost)
        frame.address++;
    outwards_location inner = locate_frame(NULL, frame, 0);
    CHECK_STR(or_none(inner.function), "give_up");
    CHECK_STR(inner.file, getenv("SOURCE"));
    CHECK(inner.inlined && !inner.module && !inner.problem);
    outwards_location outer = locate_frame(NULL, frame, 1);
    CHECK_STR(outer.function, "hot_loop");
    CHECK_EQ(outer.line, line_with("/* caller */"));
    CHECK_EQ(outer.start, code);
}

static void objects_come_and_go(void)
{
    enum { MANY = 200 };
    uint64_t code = map_code(MANY * 4096);
    CHECK_NAME(NULL, code, "(none)");
    struct jit_code_entry *entry = add_object(code);
    const char *name = locate(NULL, code).function;
    /* Another object takes the memory of the first, and nothing in the list changes. */
    place(entry, code + 4096);
    CHECK_NAME(NULL, code + 4096, "hot_loop");
    CHECK_NAME(NULL, code, "(none)");
    __jit_debug_descriptor.first = NULL;
    memset(entry->file, 0, entry->size);
    CHECK_NAME(NULL, code + 4096, "(none)");
    CHECK_STR(name, "hot_loop");

    for (int i = 0; i < MANY; i++)
        add_object(code + i * 4096);
    for (int i = 0; i < MANY; i++)
        CHECK_EQ(locate(NULL, code + i * 4096 + 4).start, code + i * 4096);
}

static void damage_costs_only_its_own_object(void)
{
    uint64_t code = map_code(5 * 4096);
    struct jit_code_entry *last = add_object(code);
    add_object(code + 1 * 4096)->file = map_guarded(65536) - 1;
    add_object(code + 2 * 4096)->size = 100;
    add_object(code + 3 * 4096)->size = UINT64_MAX;
    last->next = add_object(code + 4 * 4096);
    CHECK_NAME(NULL, code, "hot_loop");
    CHECK_NAME(NULL, code + 4 * 4096, "hot_loop");
    for (int i = 1; i < 4; i++)
        CHECK_PROBLEM(NULL, code + i * 4096, "GDB's JIT interface is corrupt");
    last->next = (void *)8;
    CHECK_NAME(NULL, code, "hot_loop");
}

MAIN(CASE(has_names_lines_and_inlined_calls), CASE(objects_come_and_go), CASE(damage_costs_only_its_own_object))
