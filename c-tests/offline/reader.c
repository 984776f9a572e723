/* Runs on the host, and unwinds what writer.c wrote on the target. */
#include "recording.h"

static void unwinds_as_the_target_saw(void)
{
    transfer("recording", false);
    check_samples(recorded_space(recording.arch, NULL, 0));
}

/* A 64-bit kernel's recording may have 32-bit programs in it. */
static void unwinds_under_a_wide_kernel(void)
{
    transfer("recording", false);
    uint32_t arch = recording.arch;
    arch = arch == OUTWARDS_ARCH_I386 ? OUTWARDS_ARCH_X86_64
        : arch == OUTWARDS_ARCH_ARM   ? OUTWARDS_ARCH_AARCH64
        : arch == OUTWARDS_ARCH_PPC   ? OUTWARDS_ARCH_PPC64
                                      : arch;
    check_samples(recorded_space(arch, NULL, 0));
}

MAIN(CASE(unwinds_as_the_target_saw), CASE(unwinds_under_a_wide_kernel))
