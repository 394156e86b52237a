/*
 * Computation that must not be taken for a wait, and that must not notice being stepped. A round of
 * it takes a nanosecond.
 */
#include "connect.h"
#include <signal.h>
#include <time.h>
#include <x86intrin.h>

static volatile long rounds = 6000000, width = 5;
static volatile int verbose, traps;
static unsigned char buffer[1 << 20];

static long count_in_memory(void)
{
    volatile long i = 0;
    while (i < rounds)
        i++;
    return i;
}

static long nested(void)
{
    long sum = 0;
    for (long i = 0; i < rounds / 2; i++)
        for (long j = 0; j < width; j++)
            sum += j;
    return sum;
}

static long hash(void)
{
    unsigned long state = 1;
    for (long i = 0; i < rounds; i++) {
        state = state * 31 + i;
        if (verbose)
            puts("hashing");
    }
    return state >> 1;
}

static long fill_and_sum(void)
{
    long sum = 0;
    for (int pass = 0; pass < 100; pass++) {
        memset(buffer, pass, sizeof buffer);
        for (size_t i = 0; i < sizeof buffer; i += 64)
            sum += ((volatile unsigned char *)buffer)[i];
    }
    return sum;
}

/* Only vector registers change. */
static long floating(void)
{
    double sum = 0, end = rounds;
    while (sum < end)
        sum += 0.5;
    return sum;
}

static long extended(void)
{
    long double sum = 0, end = rounds / 4;
    while (sum < end)
        sum += 0.5;
    return sum;
}

static long read_flags(void)
{
    unsigned long seen = 0;
    for (long i = 0; i < rounds / 2; i++)
        seen |= __readeflags();
    if (seen & 0x100)
        FAIL("saw the trap flag");
    return 0;
}

static void on_trap(int signal) { traps += signal == SIGTRAP; }

static long own_breakpoint(void)
{
    signal(SIGTRAP, on_trap);
    __asm__ volatile("int3");
    raise(SIGTRAP);
    if (traps != 2)
        FAIL("%d traps", traps);
    return traps;
}

/* Stretches of many lengths, so that some are being stepped through when they reach a call. */
static long between_calls(void)
{
    long sum = 0;
    for (int pass = 0; pass < 40; pass++) {
        for (volatile long i = 0; i < 20000 * pass; i++) {}
        sum += __rdtsc() % 1000;
        if (getpid() != 1000)
            FAIL("getpid went wrong");
    }
    return sum;
}

static long nanos(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(void)
{
    long (*const jobs[])(void) = {count_in_memory, nested, hash, fill_and_sum, floating, extended, read_flags};
    ibv_free_device_list(ibv_get_device_list(NULL));
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
        long start = nanos(), result = jobs[i](), took = nanos() - start;
        if (took < 1000000 || took > 8 * rounds)
            FAIL("job %zu took %ld ns", i, took);
        printf("%ld\n", result);
    }
    printf("%ld\n", own_breakpoint());
    printf("%ld\n", between_calls());
    return 0;
}
