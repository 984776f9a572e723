void call_back(void (*function)(void))
{
    function();
}
