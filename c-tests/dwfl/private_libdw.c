/* A plugin with a copy of libdw of its own. Each copy has its own last error, which shows where a
 * call has gone. The last call of each function is a tail call. */
#include <elfutils/libdwfl.h>

Dwfl *begin(void)
{
    static const Dwfl_Callbacks finders = {
        .find_elf = dwfl_linux_proc_find_elf,
        .find_debuginfo = dwfl_standard_find_debuginfo,
    };
    Dwfl *volatile dwfl = dwfl_begin(&finders);
    return dwfl;
}

bool sees_its_own_error(Dwfl *dwfl)
{
    return !dwfl_report_elf(dwfl, "", "/nowhere", -1, 0, false) && dwfl_errno() && !dwfl_errno();
}

Dwfl_Module *report(Dwfl *dwfl, const char *path)
{
    return dwfl_report_elf(dwfl, "", path, -1, 0, false);
}

pid_t fail_in_session(Dwfl *dwfl)
{
    return dwfl_pid(dwfl);
}

Dwfl_Line *fail_in_module(Dwfl_Module *module)
{
    return dwfl_module_getsrc(module, 1);
}
