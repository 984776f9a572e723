/* Prints the signals that it ignores. */
#include <signal.h>
#include <stdio.h>

int main(void)
{
    struct sigaction action;
    for (int number = 1; number < 32; number++)
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            printf("%d ", number);
}
