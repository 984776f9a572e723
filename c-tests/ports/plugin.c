#ifdef UNBOUND
extern int missing;
int *unbound = &missing;
#endif

void call_back(void (*function)(void))
{
    function();
}
