/* Calls nothing of the library, and dies. */
#include <stdlib.h>

int main(void)
{
    abort();
}
