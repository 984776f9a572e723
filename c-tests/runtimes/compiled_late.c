/* For lli. Spends its time in one function, and with an argument is aborted there. */
void abort(void);

static inline __attribute__((always_inline)) void give_up(int must)
{
    if (must)
        abort(); /* innermost */
}

__attribute__((noinline)) void hot_loop(int is_last)
{
    for (volatile int i = 0; i < 1000000; i++) {
    }
    give_up(is_last); /* caller */
}

int main(int argc, char **argv)
{
    (void)argv;
    for (int turn = argc > 1 ? 0 : 500; turn >= 0; turn--)
        hot_loop(argc > 1);
    return 0;
}
