/* Threads spin until one store lets them all go, and then each starts a thread of its own. */
#include "connect.h"
#include <pthread.h>

enum { RUNNERS = 3 };

static volatile bool go;

static void *echo(void *number) { return number; }

static void *run(void *number)
{
    pthread_t child;
    void *result;
    while (!go)
        continue;
    CHECK(pthread_create(&child, NULL, echo, number) == 0);
    CHECK(pthread_join(child, &result) == 0 && result == number);
    return NULL;
}

int main(void)
{
    pthread_t runners[RUNNERS];
    open_nic(0);
    for (int i = 0; i < RUNNERS; i++)
        CHECK(pthread_create(&runners[i], NULL, run, &runners[i]) == 0);
    usleep(1000);
    go = true;
    for (int i = 0; i < RUNNERS; i++)
        CHECK(pthread_join(runners[i], NULL) == 0);
    return 0;
}
