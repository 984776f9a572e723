// Code made at run time, described to libgcc's registration calls or to the native one.
#include "tracer.h"

#include <atomic>
#include <outwards.h>
#include <outwards/libdw.h>
#include <string>
#include <sys/mman.h>
#include <vector>

extern "C" {
void __register_frame(void *table);
void __deregister_frame(void *table);
void __register_frame_info(const void *table, void *object);
void *__deregister_frame_info(const void *table);
}

namespace {

constexpr size_t STRIDE = 32, MANY = 100000;

// An .eh_frame section with absolute addresses.
class Table {
public:
    Table()
    {
        put<uint32_t>(20);
        put<uint32_t>(0);
        append({ 1, 0, 1, 0x78, 16 }); // version, no augmentation, factors 1 and -8, column of rip
        append({ 0x0c, 7, 8 });        // DW_CFA_def_cfa rsp, 8
        append({ 0x90, 1 });           // DW_CFA_offset rip, -8
        bytes.resize(24);
    }

    // The rule holds at the call, which is all that these tests interrupt.
    void describe(relay_function *code, uint8_t frame_size)
    {
        put<uint32_t>(28);
        put<uint32_t>(bytes.size());
        put(code);
        put(STRIDE);
        append({ 0x0e, uint8_t(frame_size + 16), 0, 0, 0, 0, 0, 0 }); // DW_CFA_def_cfa_offset
    }

    Table &finish()
    {
        put<uint32_t>(0);
        return *this;
    }

    std::vector<uint8_t> bytes;

private:
    void append(std::initializer_list<uint8_t> more) { bytes.insert(bytes.end(), more); }

    template <class T> void put(T value)
    {
        bytes.resize(bytes.size() + sizeof value);
        memcpy(&bytes[bytes.size() - sizeof value], &value, sizeof value);
    }
};

relay_function *slot(size_t index)
{
    static void *const pages = mmap(nullptr, MANY * STRIDE, PROT_READ | PROT_WRITE | PROT_EXEC,
                                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED);
    return reinterpret_cast<relay_function *>(static_cast<char *>(pages) + index * STRIDE);
}

// The frame's size is taken from the stack, so only the table can tell it.
relay_function *emit(size_t index, uint8_t frame_size)
{
    const uint8_t code[] = {
        0x48, 0x97,                   // xchg %rax, %rdi
        0x48, 0x8b, 0x3c, 0x24,       // mov (%rsp), %rdi
        0x48, 0x83, 0xec, frame_size, // sub $frame_size, %rsp
        0x6a, frame_size,             // push $frame_size
        0xff, 0xd0,                   // call *%rax
        0x59,                         // pop %rcx
        0x48, 0x01, 0xcc,             // add %rcx, %rsp
        0xc3,                         // ret
    };
    memcpy(reinterpret_cast<void *>(slot(index)), code, sizeof code);
    return slot(index);
}

uint8_t size_for(size_t number)
{
    return 16 + number % 6 * 16;
}

Table generate(size_t index, uint8_t frame_size)
{
    Table table;
    table.describe(emit(index, frame_size), frame_size);
    return table.finish();
}

void check_exception_crosses(relay_function *relay)
{
    int caught = 0;
    try {
        relay([](void *) { throw 42; });
    } catch (int thrown) {
        caught = thrown;
    }
    CHECK_EQ(caught, 42);
}

// If libgcc's own call back had been recorded too, the first table would outlive its removal.
void replaced_at_one_address()
{
    for (size_t round = 0; round < 12; round++) {
        Table table = generate(0, size_for(round));
        __register_frame(table.bytes.data());
        check_relay(slot(0));
        check_exception_crosses(slot(0));
        __deregister_frame(table.bytes.data());
    }
}

void with_the_callers_storage()
{
    for (size_t round = 0; round < 12; round++) {
        void *object[16];
        Table table = generate(0, size_for(round));
        __register_frame_info(table.bytes.data(), object);
        check_relay(slot(0));
        check_exception_crosses(slot(0));
        CHECK_PTR(__deregister_frame_info(table.bytes.data()), object);
    }
}

outwards_registration *register_natively(const Table &table, const char *name)
{
    outwards_registration *registration;
    outwards_code code = { sizeof code, name, uintptr_t(slot(0)), STRIDE, table.bytes.data(), 0, nullptr, 0, 0 };
    CHECK_EQ(outwards_register_code(&code, &registration), OUTWARDS_OK);
    return registration;
}

const char *name_of(void *address)
{
    Location location;
    return libdwLookupLocation(libdwPoolTake(), &location, address) ? "unknown" : location.function;
}

void check_ends_in_relay(void *)
{
    trace trace;
    TAKE_TRACE(&trace);
    CHECK_TRACE(&trace, trace.count == 2 || chain_in(&trace) > 0);
}

// The table and the name are copied, so both may go at once.
void native_registration()
{
    for (size_t round = 0; round < 12; round++) {
        std::string name = "generated_" + std::to_string(round);
        auto registration = register_natively(generate(0, size_for(round)), std::string(name).c_str());
        void *inside = check_relay(slot(0));
        CHECK_STR(name_of(inside), name.c_str());
        CHECK_STR(name_of(reinterpret_cast<void *>(slot(1))), "unknown");
        outwards_unregister_code(registration);
        CHECK_STR(name_of(inside), "unknown");
        emit(0, size_for(round + 1))(check_ends_in_relay);
    }
}

void bad_registrations()
{
    outwards_registration *registration;
    Table table = generate(0, 16);
    outwards_code code = {};
    code.size = sizeof code;
    CHECK_EQ(outwards_register_code(nullptr, &registration), OUTWARDS_ERROR_ARGUMENT);
    CHECK_EQ(outwards_register_code(&code, &registration), OUTWARDS_ERROR_ARGUMENT);
    code.eh_frame = map_guarded(4096) - 64;
    CHECK_EQ(outwards_register_code(&code, &registration), OUTWARDS_ERROR_BAD_TABLE);
    code.eh_frame = table.bytes.data();
    CHECK_EQ(outwards_register_code(&code, nullptr), OUTWARDS_ERROR_ARGUMENT);
    code.eh_frame_size = table.bytes.size() - 8;
    CHECK_EQ(outwards_register_code(&code, &registration), OUTWARDS_ERROR_BAD_TABLE);
    CHECK(!registration);
    outwards_unregister_code(nullptr);
}

void empty_table()
{
    uint32_t terminator = 0;
    __register_frame(&terminator);
    check_here();
    __deregister_frame(&terminator);
}

void many_functions_in_one_table()
{
    Table table;
    for (size_t i = 0; i < MANY; i++) {
        size_t index = i * 7919 % MANY;
        table.describe(emit(index, size_for(index)), size_for(index));
    }
    __register_frame(table.finish().bytes.data());
    for (size_t i = 0; i < MANY; i++)
        check_relay(slot(i));
    check_exception_crosses(slot(MANY / 2));
    __deregister_frame(table.bytes.data());
}

// Newest first is the only order in which older versions of libgcc remove tables quickly.
void many_tables()
{
    std::vector<Table> tables;
    for (size_t i = 0; i < MANY; i++) {
        tables.push_back(generate(i * 7919 % MANY, size_for(i)));
        __register_frame(tables.back().bytes.data());
    }
    for (size_t i = 0; i < MANY; i++)
        check_relay(slot(i));
    for (; !tables.empty(); tables.pop_back())
        __deregister_frame(tables.back().bytes.data());
}

std::atomic<int> samples;

void cross_registered_code()
{
    check_relay(slot(0));
}

void sample(void *context)
{
    check_interrupted(context);
    cross_registered_code();
    samples++;
}

bool enough_samples()
{
    return samples >= 2000;
}

void traced_while_registering()
{
    Table lasting = generate(0, 32);
    std::vector<Table> passing;
    for (size_t i = 1; i < 100; i++)
        passing.push_back(generate(i, size_for(i)));
    __register_frame(lasting.bytes.data());
    pthread_t reader = start_thread([] {
        while (!enough_samples())
            cross_registered_code();
    });
    start_sampling(sample);
    while (!enough_samples()) {
        for (Table &table : passing)
            __register_frame(table.bytes.data());
        for (Table &table : passing)
            __deregister_frame(table.bytes.data());
    }
    stop_sampling();
    join_thread(reader);
    __deregister_frame(lasting.bytes.data());
}

// With no table, in memory that belongs to no module.
void unregistered_with_frame_pointer()
{
    const uint8_t code[] = {
        0xc8, 0x40, 0, 0,       // enter $64, $0
        0x48, 0x97,             // xchg %rax, %rdi
        0x48, 0x8b, 0x7d, 0x08, // mov 8(%rbp), %rdi
        0xff, 0xd0,             // call *%rax
        0xc9,                   // leave
        0xc3,                   // ret
    };
    memcpy(reinterpret_cast<void *>(slot(0)), code, sizeof code);
    check_relay(slot(0));
    check_relay(slot(0));
}

} // namespace

MAIN(CASE(replaced_at_one_address), CASE(with_the_callers_storage), CASE(native_registration),
     CASE(bad_registrations), CASE(empty_table),
     CASE(many_functions_in_one_table), CASE(many_tables), CASE(traced_while_registering),
     CASE(unregistered_with_frame_pointer))
