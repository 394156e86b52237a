/*
 * Waits that make a call in each round, and output that is no wait.
 *
 * Server: calls yield | sleep | read     Client: the same, and SERVER
 * Alone:  calls bounded | handover | print LINES | write BYTES
 */
#define _GNU_SOURCE
#include "connect.h"
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <time.h>

enum { ROUND_TRIPS = 50, WORK_MICROS = 2000, YIELD_NANOS = 6400 };

static struct { volatile char in; char out; } box;
static volatile int turn;
static int empty[2];

static long nanos(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* The server takes its time over each answer. The client must not need a call for each microsecond. */
static void ping_pong(const char *way, struct ibv_mr *mr, const char *server)
{
    int tcp = tcp_open(server);
    struct connection c = connect_to_peer(tcp, mr, 1, 1);
    CHECK(pipe2(empty, O_NONBLOCK) == 0);
    long calls = 0;
    for (char number = 1; number <= 2 * ROUND_TRIPS; number++) {
        if (number % 2 == !!server) {
            if (!server)
                usleep(WORK_MICROS);
            box.out = number;
            post_send(&c, IBV_WR_RDMA_WRITE, 1, &box.out, 1, 0);
            wait_for_completion(&c);
        } else {
            for (; box.in != number; calls++)
                *way == 'y' ? sched_yield() : *way == 's' ? usleep(1) : read(empty[0], &box.out, 1);
        }
    }
    if (calls > ROUND_TRIPS * 60)
        FAIL("%ld calls", calls);
    tcp_barrier(tcp);
    close_connection(&c);
}

static __attribute__((noinline)) void await(int wanted, long most)
{
    while (turn != wanted && most--)
        sched_yield();
}

static void bounded(void)
{
    for (int i = 0; i < 5; i++) {
        long start = nanos();
        await(1, 100);
        long took = nanos() - start;
        if (took < 100 * YIELD_NANOS || took > 250 * YIELD_NANOS)
            FAIL("100 yields took %ld ns", took);
    }
}

static void *answer(void *unused)
{
    for (int i = 1; i < 2 * ROUND_TRIPS; i += 2) {
        await(i, -1);
        turn = i + 1;
    }
    return unused;
}

/* The first wait is long, and the others must not be. */
static void handover(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, answer, NULL) == 0);
    usleep(10000);
    long start = nanos();
    for (int i = 1; i < 2 * ROUND_TRIPS; i += 2) {
        turn = i;
        usleep(100);
        await(i + 1, -1);
    }
    if (nanos() - start > ROUND_TRIPS * 150000)
        FAIL("the handovers took %ld ns", nanos() - start);
    CHECK(pthread_join(thread, NULL) == 0);
}

int main(int argc, char **argv)
{
    struct ibv_mr *mr = register_memory(open_nic(0), (void *)&box, sizeof box);
    if (!strcmp(argv[1], "bounded")) {
        bounded();
    } else if (!strcmp(argv[1], "handover")) {
        handover();
    } else if (!strcmp(argv[1], "print")) {
        for (int left = atoi(argv[2]); left > 0; left--)
            printf("%d to go\n", left);
        /* It flushes nothing. */
        _exit(0);
    } else if (!strcmp(argv[1], "write")) {
        for (int file = creat("file", 0600), left = atoi(argv[2]); left > 0; left--)
            CHECK(write(file, "x", 1) == 1);
    } else {
        ping_pong(argv[1], mr, argc > 2 ? argv[2] : NULL);
    }
    return 0;
}
