/* A frame in a library of its own. */
void call_back(void (*function)(void))
{
    function();
}
