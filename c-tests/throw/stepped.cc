// gdb steps over the call in main.
static void fail()
{
    throw 1;
}

int main()
{
    try {
        fail();
    } catch (int) {
        return 0;
    }
    return 1;
}
