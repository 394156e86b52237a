/*
 * Ways to fail at a known place. A test finds each line by its comment.
 *
 * Usage: places NAME
 */
#include "connect.h"
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#define NOINLINE __attribute__((noinline))

static int *volatile nowhere;
static void (*volatile no_function)(void);
static volatile int zero, flag, result;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static NOINLINE void store(void)
{
    *nowhere = 1; /* store */
}

static NOINLINE void in_libc(void)
{
    result = strlen((char *)nowhere); /* in_libc */
}

static NOINLINE void wild_call(void)
{
    no_function(); /* wild_call */
    result = 1;
}

static NOINLINE void divide(void)
{
    result = 100 / zero; /* divide */
}

static NOINLINE void trap(void)
{
    __builtin_trap(); /* trap */
}

static NOINLINE void past_the_end(void)
{
    volatile char *page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0);
    result = *page; /* past_the_end */
}

static NOINLINE void assertion(void)
{
    assert(flag); /* assertion */
}

static void give_up(int signal)
{
    (void)signal;
    abort();
}

static NOINLINE void handled(void)
{
    signal(SIGSEGV, give_up);
    *nowhere = 1; /* handled */
}

static NOINLINE void *lock(void *unused)
{
    result = pthread_mutex_lock(&mutex); /* lock */
    return unused;
}

static NOINLINE void spin(void)
{
    pthread_mutex_lock(&mutex);
    pthread_create(&(pthread_t){0}, NULL, lock, NULL);
    while (!flag) {} /* spin */
}

static NOINLINE void endless(void)
{
    for (;;) {} /* endless */
}

static NOINLINE void wander(void)
{
    for (unsigned long state = 1;; state = state * 6364136223846793005 + 1) if (state >> 63) result++; /* wander */
}

/* The counter polls as writable, but has no room for this much. */
static NOINLINE void in_kernel(void)
{
    result = eventfd_write(eventfd(1, 0), UINT64_MAX - 1); /* in_kernel */
}

int main(int argc, char **argv)
{
#define WAY(name) {#name, name}
    static const struct { const char *name; void (*fail)(void); } ways[] = {
        WAY(store), WAY(in_libc), WAY(wild_call), WAY(divide), WAY(trap), WAY(past_the_end),
        WAY(assertion), WAY(handled), WAY(spin), WAY(endless), WAY(wander), WAY(in_kernel),
    };
    ibv_free_device_list(ibv_get_device_list(NULL));
    for (size_t i = 0; argc > 1 && i < sizeof ways / sizeof *ways; i++)
        if (!strcmp(ways[i].name, argv[1]))
            ways[i].fail(); /* main */
    return 0;
}
