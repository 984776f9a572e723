/* Refers to the library, so that no linker drops it from a program that calls nothing and only wants
 * reports. A constructor is what survives --gc-sections with every linker. */

const char *outwards_strerror(int status);

__attribute__((constructor)) static void keep(void)
{
    __asm__ volatile("" : : "r"(outwards_strerror));
}
