/*
 * Ways to wait for another thread without a call. Each prints how often it went round and when it
 * ended, so that anything left to chance shows in the trace hash.
 *
 * Usage: waits NAME...     With NEVER set, nothing ends a wait; with LATE, it lasts 100 s.
 */
#define _GNU_SOURCE
#include "connect.h"
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))
#define RELAX() __builtin_ia32_pause()
#define BARRIER() __asm__ volatile("" ::: "memory")

static volatile int flag, flags[8];
static volatile long ticks;
static volatile double level;
static int word, guarded;
static char buffer[2048], zeros[2048];
static volatile char ring[1 << 19];
static pthread_spinlock_t spin_lock;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;

static void set_flag(void) { flag = 1; }
static void set_last_flag(void) { flags[7] = 1; }
static void set_word(void) { __atomic_store_n(&word, 1, __ATOMIC_SEQ_CST); }
static void set_last_byte(void) { buffer[sizeof buffer - 1] = 1; }
static void set_end_of_ring(void) { ring[sizeof ring - 1] = 1; }
static void set_level(void) { level = 2; }
static void nothing(void) {}

static long plain(void) { while (!flag) {} return 0; }
static long paused(void) { while (!flag) RELAX(); return 0; }
static NOINLINE int get_flag(void) { return flag; }
static long through_call(void) { while (!get_flag()) {} return 0; }
static long floating(void) { while (level < 1.5) {} return 0; }

static long several(void)
{
    for (int i = 0;; i = (i + 1) % 8)
        if (flags[i])
            return i;
}

static long scan(void)
{
    while (!memcmp(buffer, zeros, sizeof buffer))
        BARRIER();
    return 0;
}

static long swap(void)
{
    while (!__sync_bool_compare_and_swap(&word, 1, 2)) {}
    return 0;
}

static long masked(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    plain();
    return pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void on_alarm(int signal) { flag = signal; }

static long alarmed(void)
{
    signal(SIGALRM, on_alarm);
    alarm(1);
    return plain();
}

static long forked(void)
{
    volatile int *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    long spins = 0;
    if (fork() == 0) {
        usleep(500);
        *shared = 1;
        while (*shared != 2)
            spins++;
        _exit(spins % 100);
    }
    while (!*shared) {}
    usleep(500);
    *shared = 2;
    int status;
    wait(&status);
    if (!WIFEXITED(status))
        FAIL("the child was killed");
    return WEXITSTATUS(status);
}

static void hold_spin_lock(void)
{
    pthread_spin_lock(&spin_lock);
    flag = 1;
    usleep(1000);
    guarded = 1;
    pthread_spin_unlock(&spin_lock);
}

static long under_spin_lock(void)
{
    for (int seen = 0; !seen;) {
        pthread_spin_lock(&spin_lock);
        seen = guarded;
        pthread_spin_unlock(&spin_lock);
    }
    return 0;
}

static void set_under_mutex(void)
{
    pthread_mutex_lock(&mutex);
    guarded = 1;
    pthread_mutex_unlock(&mutex);
}

static long under_mutex(void)
{
    for (int seen = 0; !seen;) {
        pthread_mutex_lock(&mutex);
        seen = guarded;
        pthread_mutex_unlock(&mutex);
    }
    return 0;
}

static void set_under_rwlock(void)
{
    pthread_rwlock_wrlock(&rwlock);
    guarded = 1;
    pthread_rwlock_unlock(&rwlock);
}

static long under_rwlock(void)
{
    long spins = 0;
    for (int seen = 0; !seen; spins++) {
        pthread_rwlock_rdlock(&rwlock);
        seen = guarded;
        pthread_rwlock_unlock(&rwlock);
    }
    return spins;
}

static long counting(void)
{
    long spins = 0;
    while (!flag)
        spins++;
    return spins;
}

static void watch_ticks(void)
{
    while (ticks < 50) {}
    flag = 1;
}

static long ticking(void)
{
    while (!flag)
        ticks++;
    return ticks;
}

static long bounded(void)
{
    int i;
    for (i = 0; i < 1000000000 && !flag; i++) {}
    return i;
}

static long countdown(void)
{
    unsigned long left = 10000000;
    while (!get_flag() && --left)
        RELAX();
    return left;
}

static long gives_up(void)
{
    long i;
    for (i = 0; i < 20000000 && !flag; i++) {}
    return i;
}

static long busy(void)
{
    unsigned long state = 1;
    while (!flag)
        state = state * 6364136223846793005 + 1;
    return state >> 1;
}

static long backoff(void)
{
    for (int delay = 1; !flag; delay = delay < 32 ? delay * 2 : delay)
        for (int i = 0; i < delay; i++)
            RELAX();
    return 0;
}

static long counted_backoff(void)
{
    long rounds = 0;
    for (int delay = 1; !flag; delay = delay < 16 ? delay * 2 : delay, rounds++)
        for (int i = 0; i < delay; i++)
            RELAX();
    return rounds;
}

static long random_backoff(void)
{
    unsigned state = 1;
    while (!flag)
        for (unsigned left = (state = state * 1664525 + 1013904223) >> 26; left; left--)
            RELAX();
    return state;
}

static long checksum(void)
{
    for (;;) {
        unsigned sum = 0;
        for (size_t i = 0; i < sizeof buffer; i += 8)
            sum = sum * 31 + ((volatile char *)buffer)[i + 7];
        if (sum)
            return sum;
    }
}

/* Its cycle is far too long to step through. */
static long long_scan(void)
{
    for (;;) {
        unsigned sum = 0;
        for (size_t i = 0; i < sizeof ring; i += 8)
            sum = sum * 31 + ring[i + 7];
        if (sum)
            return sum;
    }
}

static long yielding(void)
{
    long spins = 0;
    while (!flag)
        if (++spins % 1024 == 0)
            sched_yield();
    return spins;
}

static long sleeping(void)
{
    long spins = 0;
    while (!flag)
        if (++spins % 1000000 == 0)
            usleep(1000);
    return spins;
}

static long round_robin(void)
{
    unsigned long next = 0;
    while (!flags[next++ % 8]) {}
    return next % 8;
}

static const struct way {
    const char *name;
    long (*wait)(void);
    void (*release)(void);
} ways[] = {
#define WAY(wait, release) {#wait, wait, release}
    WAY(plain, set_flag), WAY(paused, set_flag), WAY(through_call, set_flag), WAY(floating, set_level),
    WAY(several, set_last_flag), WAY(scan, set_last_byte), WAY(swap, set_word), WAY(masked, set_flag),
    WAY(alarmed, nothing), WAY(forked, nothing), WAY(under_spin_lock, hold_spin_lock),
    WAY(under_mutex, set_under_mutex), WAY(under_rwlock, set_under_rwlock), WAY(counting, set_flag),
    WAY(ticking, watch_ticks), WAY(bounded, set_flag), WAY(countdown, set_flag), WAY(gives_up, nothing),
    WAY(busy, set_flag), WAY(backoff, set_flag), WAY(counted_backoff, set_flag), WAY(yielding, set_flag),
    WAY(sleeping, set_flag), WAY(round_robin, set_last_flag), WAY(random_backoff, set_flag),
    WAY(checksum, set_last_byte), WAY(long_scan, set_end_of_ring),
};

static volatile int releasing;

static void *release_later(void *way)
{
    usleep(getenv("LATE") ? 100000000 : 2000);
    if (getenv("NEVER"))
        return NULL;
    releasing = 1;
    ((const struct way *)way)->release();
    return NULL;
}

static void try(const struct way *way)
{
    flag = flags[7] = word = guarded = releasing = ticks = level = buffer[sizeof buffer - 1] = 0;
    pthread_t releaser;
    pthread_create(&releaser, NULL, release_later, (void *)way);
    long rounds = way->wait();
    if (way->release != nothing && !releasing)
        FAIL("%s gave up", way->name);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%s: %ld at %ld.%09ld\n", way->name, rounds, now.tv_sec, now.tv_nsec);
    pthread_join(releaser, NULL);
}

int main(int argc, char **argv)
{
    ibv_free_device_list(ibv_get_device_list(NULL));
    pthread_spin_init(&spin_lock, PTHREAD_PROCESS_PRIVATE);
    for (int i = 1; i < argc; i++) {
        const struct way *way = ways;
        while (strcmp(way->name, argv[i]))
            if (++way == ways + sizeof ways / sizeof *ways)
                FAIL("no such way: %s", argv[i]);
        try(way);
    }
    return 0;
}
