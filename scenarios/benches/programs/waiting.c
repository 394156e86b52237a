/*
 * Twenty round trips of a WRITE, awaited in one of several ways, or a second spent reading a clock.
 *
 * Server: waiting WAY     Client: waiting WAY SERVER     Alone: waiting rdtsc | clock_gettime
 */
#include "connect.h"
#include <sched.h>
#include <time.h>
#include <x86intrin.h>

enum { ROUND_TRIPS = 20 };

static struct { volatile char in; char out; } box;

static void relax(unsigned times)
{
    while (times--)
        _mm_pause();
}

static void await(const char *way, char turn)
{
    static volatile long spins;
    static unsigned state = 1;
    if (!strcmp(way, "plain"))
        while (box.in != turn) {}
    else if (!strcmp(way, "counting"))
        while (box.in != turn)
            spins++;
    else if (!strcmp(way, "paused"))
        while (box.in != turn)
            _mm_pause();
    else if (!strcmp(way, "yield"))
        while (box.in != turn)
            sched_yield();
    else if (!strcmp(way, "sleep"))
        while (box.in != turn)
            usleep(1);
    else if (!strcmp(way, "backoff"))
        for (unsigned times = 1; box.in != turn; times = times < 1024 ? 2 * times : times)
            relax(times);
    else
        while (box.in != turn)
            relax((state = state * 1664525 + 1013904223) >> 26);
}

static unsigned long nanos(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ul + now.tv_nsec;
}

int main(int argc, char **argv)
{
    const char *way = argv[1];
    bool is_client = argc > 2, uses_cq = !strcmp(way, "cq"), uses_counter = !strcmp(way, "rdtsc");
    struct ibv_mr *mr = register_memory(open_nic(0), (void *)&box, sizeof box);
    if (uses_counter || !strcmp(way, "clock_gettime")) {
        for (unsigned long end = nanos() + 1000000000; (uses_counter ? __rdtsc() : nanos()) < end;) {}
        return 0;
    }
    int tcp = tcp_open(is_client ? argv[2] : NULL);
    struct connection c = connect_to_peer(tcp, mr, ROUND_TRIPS, ROUND_TRIPS);
    for (int i = 0; uses_cq && i < ROUND_TRIPS; i++)
        post_recv(&c, 0, NULL, 0);
    tcp_barrier(tcp);
    /* The client sends the odd turns. Completions are only counted, since two kinds may swap. */
    for (char turn = 1; turn <= 2 * ROUND_TRIPS; turn++) {
        bool sends = turn % 2 == is_client;
        if (sends) {
            box.out = turn;
            post_send(&c, uses_cq ? IBV_WR_SEND : IBV_WR_RDMA_WRITE, 1, &box.out, !uses_cq, 0);
        }
        if (sends || uses_cq)
            wait_for_completion(&c);
        else
            await(way, turn);
    }
    tcp_barrier(tcp);
    close_connection(&c);
    return 0;
}
