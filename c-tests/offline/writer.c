/* Runs on the target, and writes what reader.c unwinds on the host. */
#include "recording.h"

int main(void)
{
    call_beneath_chain(record);
    transfer("recording", true);
}
