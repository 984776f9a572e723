/* Generated x86-64 code, and .eh_frame tables for it. Compiles as C and as C++. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __cplusplus
extern "C" {
#endif
void __register_frame(void *table);
void __register_frame_info(void *table, void *object);
void __register_frame_info_bases(void *table, void *object, void *text, void *data);
void __register_frame_table(void *tables);
void __register_frame_info_table(void *tables, void *object);
void __register_frame_info_table_bases(void *tables, void *object, void *text, void *data);
void __deregister_frame(void *table);
void *__deregister_frame_info(void *table);
void *__deregister_frame_info_bases(void *table);
#ifdef __cplusplus
}
#endif

typedef void relay(void (*function)(void));

enum { RELAY_SIZE = 16, CIE_SIZE = 24, FDE_SIZE = 32 };
/* How an FDE gives its code's address. */
enum encoding { ABSOLUTE = 0x04, FROM_TEXT = 0x2c, FROM_DATA = 0x3c };

/* Functions that call their argument, RELAY_SIZE bytes apart. */
static inline char *emit_relays(size_t count)
{
    const unsigned char code[] = {
        0x48, 0x83, 0xec, 24, /* sub $24, %rsp */
        0xff, 0xd7,           /* call *%rdi */
        0x48, 0x83, 0xc4, 24, /* add $24, %rsp */
        0xc3,                 /* ret */
    };
    char *start = (char *)mmap(NULL, count * RELAY_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < count; i++)
        memcpy(start + i * RELAY_SIZE, code, sizeof code);
    return start;
}

/* One CIE, an FDE for each relay from the one at `first` past the encoding's base, and an end. */
static inline char *describe_relays(uint64_t first, size_t count, enum encoding encoding)
{
    const unsigned char cie[CIE_SIZE] = {
        CIE_SIZE - 4, 0, 0, 0, 0, 0, 0, 0,
        1, 'z', 'R', 0, 1, 0x78, 16, 1, (unsigned char)encoding,
        0x0c, 7, 32, /* DW_CFA_def_cfa: as it is at the call */
        0x90, 1,     /* DW_CFA_offset rip, -8 */
    };
    char *table = (char *)mmap(NULL, CIE_SIZE + count * FDE_SIZE + 4, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(table, cie, sizeof cie);
    for (size_t i = 0; i < count; i++) {
        uint32_t offset = CIE_SIZE + i * FDE_SIZE;
        struct {
            uint32_t length, to_cie;
            uint64_t start, size;
        } fde = { FDE_SIZE - 4, offset + 4, first + i * RELAY_SIZE, RELAY_SIZE };
        memcpy(table + offset, &fde, sizeof fde);
    }
    return table;
}
