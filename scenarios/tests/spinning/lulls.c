/*
 * Loops that go on for long with no traffic, in each of which a lap does something and finds nothing.
 *
 * Usage: lulls LAP never | lulls LAP count|brisk|ticks|search|converge LAPS | lulls LAP clock|timeout|thread|alarm SECONDS
 */
#include "connect.h"
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <time.h>
#include <x86intrin.h>

#define NOINLINE __attribute__((noinline))

enum { QUEUES = 64, POLLERS = 16 };

static struct ibv_cq *queues[QUEUES];
static volatile unsigned char table[3000];
static volatile uint64_t sink, polls, ticks;
static volatile double last_beat;
static volatile int is_released;
static int idle_pipe[2];

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static void look_at(struct ibv_cq *cq)
{
    struct ibv_wc wc;
    CHECK(ibv_poll_cq(cq, 1, &wc) == 0);
}

static NOINLINE void churn(int rounds)
{
    for (int i = 0; i < rounds; i++)
        sink = sink * 6364136223846793005 + 1;
}

static NOINLINE void checksum(void)
{
    unsigned sum = 0;
    for (size_t i = 0; i < sizeof table; i++)
        sum = sum * 31 + table[i];
    sink += sum;
}

static void bare(void) { look_at(queues[0]); }
static void bare_yield(void) { sched_yield(); }

static void work(void) { bare(); checksum(); }
static void long_work(void) { bare(); churn(2000000); }
static void work_and_counter(void) { work(); sink ^= __rdtsc(); }
static void work_and_yield(void) { churn(100000); sched_yield(); }
static void work_and_sleep(void) { churn(100000); usleep(10); }
static void long_sleep(void) { usleep(100000); }
static void work_and_descriptor(void) { work(); poll(&(struct pollfd){ idle_pipe[0], POLLIN, 0 }, 1, 0); }
static void work_alone(void) { checksum(); churn(3000); }

static NOINLINE void ask(void)
{
    if (is_released > 1)
        abort();
}

/* As a library's progress function with nothing to poll: many instructions, and no loop. */
static void layers(void)
{
#pragma GCC unroll 128
    for (int i = 0; i < 128; i++)
        ask();
    polls++;
}

static void layers_and_sleep(void) { layers(); layers(); usleep(1000); }

static volatile void *volatile mapping = table;

/* The same, with a test of a pointer that looks like a check for overflow. */
static void layers_and_pointer(void)
{
    layers();
    CHECK(mapping != (void *)-1);
}

static void nested_work(void)
{
    bare();
    for (int row = 0; row < 100; row++)
        churn(100);
}

static void many_queues(void)
{
    for (int i = 0; i < QUEUES; i++) {
        look_at(queues[i]);
        churn(500);
    }
}

static void pauses_and_sleep(void)
{
    for (int i = 0; i < 2000 && !is_released; i++)
        _mm_pause();
    usleep(50);
}

static void random_back_off(void)
{
    bare();
    for (int left = rand() % 1024; left > 0; left--)
        _mm_pause();
}

static void statistics(void)
{
    work();
    if (++polls % 100000 == 0)
        printf("still waiting\n");
}

static void heartbeat(void)
{
    static double next;
    work();
    if (seconds() > next)
        next = seconds() + 5;
}

static void allocation(void)
{
    void *volatile block = malloc(200);
    work();
    free(block);
}

static void timed_delay(void)
{
    for (double until = seconds() + 0.01; seconds() < until;)
        bare();
}

static void random_delay(void)
{
    bare();
    churn(rand() % 8);
}

static void random_work(void)
{
    bare();
    churn(2000 * (rand() % 8));
}

/* No review can step through a whole lap of these, so it has to jump over their polls. */
static void many_polls(void)
{
    for (int i = 0; i < 20000; i++) {
        bare();
        churn(50);
    }
}

static void many_yields(void)
{
    for (int i = 0; i < 1000; i++)
        sched_yield();
}

static uint64_t scatter(uint64_t value)
{
    value *= 0x9e3779b97f4a7c15;
    return value ^ value >> 29;
}

static NOINLINE bool is_found(uint64_t guess, uint64_t wanted) { return scatter(guess) == wanted; }

/* It rejects a few values, as C++'s distributions do. */
static void jittered_sleep(void)
{
    uint32_t value;
    while ((value = scatter(++polls)) < 296)
        ;
    usleep(500 + value % 500);
}

static void timer_descriptor(void)
{
    static int timer;
    struct timespec period = { .tv_nsec = 1000000 };
    if (!timer)
        CHECK(timerfd_settime(timer = timerfd_create(CLOCK_MONOTONIC, 0), 0, &(struct itimerspec){ period, period }, NULL) == 0);
    CHECK(poll(&(struct pollfd){ timer, POLLIN, 0 }, 1, -1) == 1 && read(timer, &(uint64_t){0}, 8) == 8);
}

static void light_work(void) { bare(); churn(100); }
static void light_work_and_yield(void) { churn(100); sched_yield(); }
static void short_sleep(void) { usleep(5000); }
static void sleep_and_beat(void) { long_sleep(); last_beat = seconds(); }

static void *tick(void *unused)
{
    for (;; ticks++)
        usleep(1000);
    return unused;
}

static void *watch_beats(void *unused)
{
    for (;;)
        CHECK(sleep(1) == 0 && seconds() - last_beat < 10);
    return unused;
}

static void (*lap)(void);

static NOINLINE void *wait_for_release(void *unused)
{
    while (!is_released)
        lap();
    return unused;
}

static void *keep_house(void *unused)
{
    for (;;)
        sleep(1);
    return unused;
}

static void *nap(void *unused)
{
    for (;;)
        usleep(10 + rand() % 8);
    return unused;
}

static void *sleep_for_years(void *unused)
{
    for (;;)
        sleep(INT_MAX);
    return unused;
}

static void *release_later(void *delay)
{
    sleep(atoi(delay));
    is_released = 1;
    return NULL;
}

static void do_nothing(__attribute__((unused)) int signal) {}
static void release(int signal) { is_released = signal == SIGALRM; }

static void *be_interrupted(void *unused)
{
    struct timeval period = { .tv_usec = 1000 };
    CHECK(signal(SIGALRM, do_nothing) != SIG_ERR && setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL) == 0);
    for (;;)
        pause();
    return unused;
}

static void start(void *(*run)(void *), void *argument)
{
    CHECK(pthread_create(&(pthread_t){0}, NULL, run, argument) == 0);
}

static const struct way {
    const char *name;
    void (*lap)(void);
    void *(*other_thread)(void *);
    int other_threads;
} ways[] = {
#define WAY(lap) {#lap, lap, NULL, 0}
    WAY(bare), WAY(bare_yield),  WAY(work), WAY(long_work), WAY(work_and_counter), WAY(work_and_yield),
    WAY(work_and_sleep), WAY(long_sleep), WAY(work_and_descriptor), WAY(work_alone), WAY(nested_work),
    WAY(many_queues), WAY(pauses_and_sleep), WAY(random_back_off), WAY(statistics), WAY(heartbeat),
    WAY(allocation), WAY(layers), WAY(layers_and_pointer), WAY(timed_delay), WAY(random_delay),
    WAY(random_work), WAY(many_polls), WAY(many_yields), {"beside_a_timer", random_delay, be_interrupted, 1},
    WAY(jittered_sleep), WAY(timer_descriptor), WAY(light_work), WAY(light_work_and_yield),
    {"beside_a_ticker", short_sleep, tick, 1}, {"under_a_watchdog", sleep_and_beat, watch_beats, 1},
    {"dormant_thread", bare, sleep_for_years, 1}, {"many_sleepers", long_sleep, keep_house, 8},
    {"beside_a_napper", layers_and_sleep, nap, 1}, {"many_threads", work, wait_for_release, POLLERS}, {"housekeeper", work, keep_house, 1},
};

int main(int argc, char **argv)
{
    CHECK(argc >= 3 && pipe(idle_pipe) == 0);
    struct ibv_context *context = open_nic(0)->context;
    for (int i = 0; i < QUEUES; i++)
        CHECK(queues[i] = ibv_create_cq(context, 1, NULL, NULL, 0));
    const struct way *way = ways;
    while (strcmp(way->name, argv[1]))
        CHECK(++way < ways + sizeof ways / sizeof *ways);
    lap = way->lap;
    for (int i = 0; i < way->other_threads; i++)
        start(way->other_thread, NULL);

    double began = seconds();
    if (!strcmp(argv[2], "count") || !strcmp(argv[2], "brisk")) {
        for (long left = atol(argv[3]); left > 0; left--)
            lap();
        CHECK(!strcmp(argv[2], "count") || seconds() - began < 10);
        return 0;
    } else if (!strcmp(argv[2], "ticks")) {
        for (uint64_t wanted = atol(argv[3]); ticks < wanted;)
            lap();
        return 0;
    } else if (!strcmp(argv[2], "search")) {
        for (uint64_t guess = 0, wanted = scatter(atol(argv[3])); !is_found(guess, wanted); guess++)
            lap();
        return 0;
    } else if (!strcmp(argv[2], "luck")) {
        for (int odds = atoi(argv[3]); rand() % odds;)
            usleep(100);
        return 0;
    } else if (!strcmp(argv[2], "converge")) {
        for (double error = 1, rate = 1 - 1 / atof(argv[3]); error > 1 / 2.718; error *= rate)
            lap();
        return 0;
    } else if (!strcmp(argv[2], "clock") || !strcmp(argv[2], "timeout")) {
        for (double until = began + atoi(argv[3]); seconds() < until;)
            lap();
        CHECK(strcmp(argv[2], "timeout"));
    } else {
        if (!strcmp(argv[2], "thread"))
            start(release_later, argv[3]);
        if (!strcmp(argv[2], "alarm") && signal(SIGALRM, release) != SIG_ERR)
            alarm(atoi(argv[3]));
        wait_for_release(NULL);
    }
    /* Time may run faster, but not far past the end. */
    CHECK(seconds() - began < 1.25 * atoi(argv[3]));
    return 0;
}
