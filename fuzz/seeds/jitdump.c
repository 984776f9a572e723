/* Writes a jitdump with each kind of record. */
#include "dump_writer.h"

int main(void)
{
    enum { START = 0x10000 };
    open_dump();
    for (int i = 0; i < 3; i++) {
        describe_lines(START + 40 * i, START + 40 * i + 64 * (i % 2));
        describe_frame(START + 40 * i, 60, 8 + 8 * i);
        load(1000 + 2000 * i, START + 40 * i, 60, i ? "function" : "_ZN5shape4areaEv");
    }
    begin(MOVE, 6000);
    PUT(uint32_t, 0, 0);
    PUT(uint64_t, START + 256, START + 80, START + 256, 60, 0);
    end();
    return 0;
}
