/* `pace HABIT [SERVER]`: programs whose verdict hangs on how long legal delays last. */
#include <pthread.h>
#include <stddef.h>
#include <string.h>
#include <time.h>

#include "connect.h"

enum { ROUNDS = 150, LATE_ROUND = 120 };

static struct { uint64_t out, in, record; } memory;
static struct ibv_mr *mr;
static bool is_client;
static volatile bool is_done;

static long now_us(void)
{
    struct timespec time;
    CHECK(clock_gettime(CLOCK_MONOTONIC, &time) == 0);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

/* Counts completions until there have been `goal` of one side's. */
static void wait_for(struct connection *c, bool receives, int goal)
{
    static int counts[2];
    while (counts[receives] < goal)
        counts[wait_for_completion(c).opcode == IBV_WC_RECV]++;
}

static void round_trip(struct connection *c)
{
    static int round;
    wait_for(c, true, is_client ? round : round + 1);
    post_recv(c, 0, &memory.in, sizeof memory.in);
    post_send(c, IBV_WR_SEND, 0, &memory.out, sizeof memory.out, 0);
    wait_for(c, false, ++round);
    wait_for(c, true, round);
}

/* Half a millisecond of work. */
static void watchdog(struct connection *c, long limit_us)
{
    long start = now_us();
    for (int round = 0; round < ROUNDS; round++)
        round_trip(c);
    if (now_us() - start > limit_us)
        FAIL("the watchdog fires after %ld us", now_us() - start);
}

/* Keeps the cluster from ever waiting for a delay as a whole. */
static void *keep_busy(void *connection)
{
    while (!is_done) {
        post_send(connection, IBV_WR_RDMA_WRITE, 0, NULL, 0, 0);
        wait_for_completion(connection);
        usleep(50);
    }
    return NULL;
}

/* The mistake: in one late round, a nap is taken for proof that a WRITE has been placed. */
static void late_nap(int tcp, struct connection *c)
{
    for (int round = 0; round < LATE_ROUND; round++)
        round_trip(c);
    tcp_barrier(tcp);
    if (is_client) {
        memory.record = 1;
        post_send(c, IBV_WR_RDMA_WRITE, 0, &memory.record, 8, offsetof(typeof(memory), record));
        wait_for_completion(c);
        usleep(600);
        tcp_notify(tcp);
    } else {
        tcp_wait(tcp);
        if (!*(volatile uint64_t *)&memory.record)
            abort();
    }
}

/* The mistake: the go-ahead leaves before the receive is posted, as the peer has much to do first. */
static void head_start(int tcp)
{
    struct connection c = create_connection(mr, 4, 4);
    exchange_endpoints(&c, tcp);
    make_ready_with(&c, (struct path){ .mtu = smaller_active_mtu(&c), .rnr_retry = 0 });
    tcp_barrier(tcp);
    if (is_client) {
        tcp_wait(tcp);
        for (int i = 0; i < ROUNDS; i++) {
            post_send(&c, IBV_WR_RDMA_READ, 0, &memory.in, sizeof memory.in, 0);
            wait_for_completion(&c);
        }
        post_send(&c, IBV_WR_SEND, 0, NULL, 0, 0);
    } else {
        tcp_notify(tcp);
        post_recv(&c, 0, NULL, 0);
    }
    wait_for_completion(&c);
}

int main(int argc, char **argv)
{
    is_client = argc > 2;
    mr = register_memory(open_nic(0), &memory, sizeof memory);
    int tcp = tcp_open(is_client ? argv[2] : NULL);
    struct connection c = connect_to_peer(tcp, mr, 4, 4), other = connect_to_peer(tcp, mr, 4, 4);
    if (!is_client)
        post_recv(&c, 0, &memory.in, sizeof memory.in);
    tcp_barrier(tcp);
    if (strcmp(argv[1], "watchdog") == 0) {
        watchdog(&c, 25000);
    } else if (strcmp(argv[1], "watchdog-in-a-crowd") == 0) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, keep_busy, &other) == 0);
        watchdog(&c, 100000);
        is_done = true;
        CHECK(pthread_join(thread, NULL) == 0);
    } else if (strcmp(argv[1], "late-nap") == 0) {
        late_nap(tcp, &c);
    } else {
        head_start(tcp);
    }
    tcp_barrier(tcp);
}
