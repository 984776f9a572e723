/* Each form of registration, in a C program: libgcc is not loaded until one needs it.
 * ./unwinds.so throws through the code. */
#include "support.h"
#include "table.h"

#include <dlfcn.h>
#include <unwind.h>

static void *object[16];
static char *called;
static uintptr_t text_base, data_base;

static bool is_libgcc_loaded(void)
{
    return dlopen("libgcc_s.so.1", RTLD_NOLOAD | RTLD_LAZY);
}

/* From GCC 13 on, libgcc itself crashes when it removes a list, or a table that it has twice. */
static bool can_libgcc_remove_any(void)
{
    bool is_old = !dlsym(dlopen("libgcc_s.so.1", RTLD_LAZY), "__extendbfsf2");
    if (!is_old)
        say("not run: the removal");
    return is_old;
}

static bool is_known(char *code)
{
    return _Unwind_FindEnclosingFunction(code + 6) == code;
}

static _Unwind_Reason_Code note_bases(struct _Unwind_Context *context, void *seen)
{
    if (_Unwind_GetRegionStart(context) == (uintptr_t)called) {
        text_base = _Unwind_GetTextRelBase(context);
        data_base = _Unwind_GetDataRelBase(context);
        *(int *)seen = 1;
    }
    *(int *)seen += *(int *)seen && _Unwind_GetIP(context) == (uintptr_t)chain_address(2);
    return _URC_NO_REASON;
}

static void check_trace(void)
{
    int seen = 0;
    _Unwind_Backtrace(note_bases, &seen);
    CHECK_EQ(seen, 2);
}

static void check_registered(char *code)
{
    bool (*throws_through)(relay *) = load_symbol("./unwinds.so", "throws_through", NULL);
    CHECK(is_known(code));
    called = code;
    ((relay *)code)(check_trace);
    CHECK(throws_through((relay *)code));
}

static void before_libgcc_is_loaded(void)
{
    char *code = emit_relays(2), *table = describe_relays((uintptr_t)code, 2, ABSOLUTE);
    CHECK(!is_libgcc_loaded());
    __register_frame(table);
    CHECK(!dlerror());
    check_registered(code);
    check_registered(code + RELAY_SIZE);
    __deregister_frame(table);
    CHECK(!is_known(code));
}

static void with_an_object(void)
{
    char *code = emit_relays(1), *table = describe_relays((uintptr_t)code, 1, ABSOLUTE);
    __register_frame_info(table, object);
    check_registered(code);
    CHECK_PTR(__deregister_frame_info(table), object);
    CHECK(!is_known(code));
}

static void with_bases(void)
{
    char *code = emit_relays(2);
    char *tables[] = { describe_relays(100, 1, FROM_TEXT), describe_relays(200, 1, FROM_DATA) };
    char *text = code - 100, *data = code + RELAY_SIZE - 200;
    for (int i = 0; i < 2; i++) {
        __register_frame_info_bases(tables[i], object, text, data);
        check_registered(code + i * RELAY_SIZE);
        CHECK_PTR(text_base, text);
        CHECK_PTR(data_base, data);
        CHECK_PTR(__deregister_frame_info_bases(tables[i]), object);
        CHECK(!is_known(code + i * RELAY_SIZE));
    }
}

static void lists_of_tables(void)
{
    char *codes[] = { emit_relays(1), emit_relays(1) };
    char *list[] = { describe_relays((uintptr_t)codes[0], 1, ABSOLUTE),
                     describe_relays((uintptr_t)codes[1], 1, ABSOLUTE), NULL };
    for (int form = 0; form < 3; form++) {
        if (form == 0)
            __register_frame_table(list);
        else if (form == 1)
            __register_frame_info_table(list, object);
        else
            __register_frame_info_table_bases(list, object, NULL, NULL);
        check_registered(codes[0]);
        check_registered(codes[1]);
        if (!can_libgcc_remove_any())
            return;
        void *given_back = __deregister_frame_info(list);
        CHECK(given_back && (given_back == object) == (form > 0));
        CHECK(!is_known(codes[0]) && !is_known(codes[1]));
    }
}

/* libgcc's plain form reaches us only through its call of the next form. */
static void through_libgccs_own_handle(void)
{
    void (*add)(void *) = load_symbol("libgcc_s.so.1", "__register_frame", NULL);
    void (*take)(void *) = load_symbol("libgcc_s.so.1", "__deregister_frame", NULL);
    char *code = emit_relays(1), *table = describe_relays((uintptr_t)code, 1, ABSOLUTE);
    add(table);
    check_registered(code);
    take(table);
    CHECK(!is_known(code));
}

static void twice(void)
{
    char *code = emit_relays(1), *table = describe_relays((uintptr_t)code, 1, ABSOLUTE);
    __register_frame(table);
    __register_frame(table);
    CHECK(is_known(code));
    if (!can_libgcc_remove_any())
        return;
    __deregister_frame(table);
    CHECK(is_known(code));
    __deregister_frame(table);
    CHECK(!is_known(code));
}

/* Copying the rest of the table for each would take 200 million entries. */
static void entry_by_entry(void)
{
    enum { MANY = 20000 };
    char *code = emit_relays(MANY), *table = describe_relays((uintptr_t)code, MANY, ABSOLUTE);
    for (int i = 0; i < MANY; i++)
        __register_frame(table + CIE_SIZE + i * FDE_SIZE);
    for (int i = 0; i < MANY; i++)
        CHECK(is_known(code + i * RELAY_SIZE));
    for (int i = MANY; i-- > 0;)
        __deregister_frame(table + CIE_SIZE + i * FDE_SIZE);
    CHECK(!is_known(code) && !is_known(code + (MANY - 1) * RELAY_SIZE));
}

/* As the start-up files of some toolchains do. */
static void a_modules_own_table(void)
{
    char *table;
    __asm__(".pushsection .eh_frame, \"a\", @unwind\n1:\n.popsection\nlea 1b(%%rip), %0" : "=r"(table));
    __register_frame_info(table, object);
    CHECK(!is_libgcc_loaded());
    load_symbol("./unwinds.so", "throws_through", NULL);
    CHECK_PTR(__deregister_frame_info(table), NULL);
}

MAIN(CASE(before_libgcc_is_loaded), CASE(with_an_object), CASE(with_bases), CASE(lists_of_tables),
     CASE(through_libgccs_own_handle), CASE(twice), CASE(entry_by_entry), CASE(a_modules_own_table))
