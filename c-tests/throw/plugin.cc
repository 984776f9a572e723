// Its frame has ROOM bytes more. No build of it is longer than another, so their calls fall at the same addresses.
#include <stdexcept>

extern "C" {
int cleanups;

void relay(void (*function)())
{
    struct Guard {
        ~Guard() { cleanups++; }
    } guard;
    volatile char room[ROOM];
    room[0] = 0;
    function();
    room[0] = room[0];
}

#ifdef __EXCEPTIONS
void fail()
{
    throw std::runtime_error("from the plugin");
}

bool catches(void (*function)())
{
    try {
        function();
    } catch (...) {
        return true;
    }
    return false;
}
#endif
}
