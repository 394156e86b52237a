/*
 * Races between two threads that make no call while they race. -DFIXED mends them.
 *
 * Usage: races lost_update | check_then_act
 */
#include "connect.h"
#include <pthread.h>

enum { ROUNDS = 50 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int counter, credits = ROUNDS;

static __attribute__((noinline)) void count(void)
{
#ifdef FIXED
    __atomic_fetch_add(&counter, 1, __ATOMIC_RELAXED);
#else
    counter++; /* lost_update */
#endif
}

static void take_credit(void)
{
    pthread_mutex_lock(&mutex);
    bool has_credit = credits > 0;
#ifndef FIXED
    pthread_mutex_unlock(&mutex);
    pthread_mutex_lock(&mutex);
#endif
    credits -= has_credit;
    pthread_mutex_unlock(&mutex);
}

static void *work(void *step)
{
    for (int i = 0; i < ROUNDS; i++)
        ((void (*)(void))step)();
    return NULL;
}

int main(int argc, char **argv)
{
    open_nic(0);
    bool counts = argc > 1 && !strcmp(argv[1], "lost_update");
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, work, counts ? count : take_credit) == 0);
    for (int i = 0; i < 2; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    CHECK(counts ? counter == 2 * ROUNDS : credits == 0);
    return 0;
}
