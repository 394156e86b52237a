/*
 * Long stretches with no traffic, which look like stalls and are none.
 *
 * Usage: quiet deadline | calibrating | creating | relay | yielding_relay
 */
#include "connect.h"
#include <pthread.h>
#include <sched.h>
#include <time.h>
#include <x86intrin.h>

static volatile int baton;
static bool yields;

static void *relay(void *first)
{
    for (int turn = first != NULL; turn < (yields ? 60000 : 22000); turn += 2) {
        while (baton != turn)
            yields ? (void)sched_yield() : __builtin_ia32_pause();
        baton = turn + 1;
    }
    return NULL;
}

static long nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int argc, char **argv)
{
    static char byte;
    struct ibv_mr *mr = register_memory(open_nic(0), &byte, 1);
    CHECK(argc == 2);
    if (!strcmp(argv[1], "deadline")) {
        for (time_t end = time(NULL) + 1800; time(NULL) < end;)
            usleep(50000);
    } else if (!strcmp(argv[1], "calibrating")) {
        /* As perftest measures the counter's rate: nothing but the wait may take long. */
        for (long length = 50000; length < 2000000; length += 3001) {
            long first_tick = __rdtsc(), start = nanoseconds(), end;
            while ((end = nanoseconds()) - start < length)
                ;
            CHECK((long)__rdtsc() - first_tick - (end - start) < 10000);
        }
    } else if (!strcmp(argv[1], "creating")) {
        /* Each poll makes a wait seem longer. */
        struct ibv_cq *cq = ibv_create_cq(mr->context, 1, NULL, NULL, 0);
        for (int i = 0; i < 12000; i++) {
            CHECK(ibv_reg_mr(mr->pd, &byte, 1, 0));
            for (int polls = 0; polls < 4096; polls++)
                ibv_poll_cq(cq, 1, &(struct ibv_wc){0});
        }
    } else {
        pthread_t thread;
        yields = !strcmp(argv[1], "yielding_relay");
        sleep(3600);
        CHECK(pthread_create(&thread, NULL, relay, mr) == 0);
        relay(NULL);
        CHECK(pthread_join(thread, NULL) == 0);
    }
    return 0;
}
