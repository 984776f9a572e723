/* With REPORT set, turn_on turns on reports. With REPORT=first, those of the fatal signals are on
 * from the start. LIBRARY is the path of the library, for a program that is not linked with it. */
#include <dlfcn.h>
#include <outwards.h>

static void turn_on(int number)
{
    static bool is_on[NSIG];
    const char *when = getenv("REPORT");
    if (!when || (is_on[number] && !strcmp(when, "first")))
        return;
#if defined WITH_OWN_SCOPE && defined RTLD_DEEPBIND
    REQUIRE(dlopen(LIBRARY, RTLD_NOW | RTLD_DEEPBIND));
#endif
#ifdef LIBRARY
    int (*outwards_report_on_signal)(int) = load_symbol(LIBRARY, "outwards_report_on_signal", NULL);
#endif
    REQUIRE(outwards_report_on_signal(number) == OUTWARDS_OK);
    is_on[number] = true;
}

__attribute__((constructor)) static void turn_on_first(void)
{
    if (getenv("REPORT") && !strcmp(getenv("REPORT"), "first"))
        turn_on(OUTWARDS_FATAL_SIGNALS);
}
