/*
 * Races between two threads that make no call while they race. -DFIXED mends them.
 *
 * Usage: races lost_update | check_then_act | total | long_total | unrolled
 */
#include "connect.h"
#include <pthread.h>

enum { ROUNDS = 50 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int counter, credits = ROUNDS;

#ifdef FIXED
#define ADD(amount) __atomic_fetch_add(&counter, amount, __ATOMIC_RELAXED)
#else
#define ADD(amount) (counter += amount)
#endif

static __attribute__((noinline)) void count(void)
{
    ADD(1); /* lost_update */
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

/* One update, after a loop that is too long to step through. */
static void *add_to_total(void *unused)
{
    volatile int sum = 0;
    for (int i = 0; i < 3000; i++)
        sum += i < ROUNDS;
    ADD(sum);
    return unused;
}

/* The same after loops of many turns, of which one ends well before the other. */
static void *add_to_long_total(void *unused)
{
    static int started;
    int rounds = 1000000 + 300000 * __atomic_fetch_add(&started, 1, __ATOMIC_RELAXED);
    volatile int sum = 0;
    for (int i = 0; i < rounds; i++)
        sum += i < ROUNDS;
    ADD(sum);
    return unused;
}

static void *unrolled(void *unused)
{
#pragma GCC unroll 64
    for (int i = 0; i < ROUNDS; i++)
        ADD(1);
    return unused;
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
    CHECK(argc == 2);
    bool counts = strcmp(argv[1], "check_then_act");
    void *(*start)(void *) = *argv[1] == 't' ? add_to_total : *argv[1] == 'u' ? unrolled : work;
    if (!strcmp(argv[1], "long_total"))
        start = add_to_long_total;
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, start, counts ? count : take_credit) == 0);
    for (int i = 0; i < 2; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    CHECK(counts ? counter == 2 * ROUNDS : credits == 0);
    return 0;
}
