/* A library with one function, NAME, whose frame has SLOTS words. */
int NAME(void (*function)(void))
{
    volatile long slots[SLOTS];
    for (int i = 0; i < SLOTS; i++)
        slots[i] = i;
    function();
    return slots[0];
}
