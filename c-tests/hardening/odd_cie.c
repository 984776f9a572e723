/* A CIE with an augmentation that nobody knows. Linked first, it precedes all other entries. */
__asm__(".pushsection .debug_frame\n"
        ".4byte 12, -1\n"
        ".byte 1, 'z', 'Q', 0, 1, 0x7c, 8, 0\n"
        ".popsection");
