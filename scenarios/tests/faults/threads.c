/* Two threads take three steps each, and say in which order. */
#include <pthread.h>

#include "connect.h"

static void *take_steps(void *letter)
{
    for (int step = 0; step < 3; step++)
        CHECK(write(STDOUT_FILENO, letter, 1) == 1);
    return NULL;
}

int main(void)
{
    open_nic(0);
    pthread_t other;
    CHECK(pthread_create(&other, NULL, take_steps, "b") == 0);
    take_steps("a");
    CHECK(pthread_join(other, NULL) == 0);
}
