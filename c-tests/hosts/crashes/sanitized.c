/* Faults on a thread, after another has come and gone. */
#include <pthread.h>

void faulting_function(void);

static void *work(void *faults)
{
    if (faults)
        faulting_function();
    return NULL;
}

int main(void)
{
    pthread_t thread;
    for (long faults = 0; faults < 2; faults++)
        if (pthread_create(&thread, NULL, work, (void *)faults) || pthread_join(thread, NULL))
            return 2;
}
