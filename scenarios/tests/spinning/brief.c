/*
 * Waits that make no call and give up after ROUNDS rounds: for a thread, for the other host's
 * WRITE, and for the placement of a WRITE of which a socket has told.
 *
 * Server: brief     Client: brief SERVER     With -DBUGGY the last wait is for the wrong byte.
 */
#include "connect.h"
#include <pthread.h>

#ifndef ROUNDS
#define ROUNDS 1000000
#endif

#define AWAIT(condition) \
    for (int i = 0; !(condition); i++) \
        if (i == ROUNDS) \
            FAIL("gave up on %s", #condition)

static struct { volatile char in; char out; volatile char last, never; } box;
static volatile int flag;

static void *set_flag(void *unused)
{
    usleep(100);
    flag = 1;
    return unused;
}

int main(int argc, char **argv)
{
    int is_client = argc > 1;
    struct ibv_mr *mr = register_memory(open_nic(0), (void *)&box, sizeof box);
    int tcp = tcp_open(is_client ? argv[1] : NULL);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, set_flag, NULL) == 0);
    AWAIT(flag);
    CHECK(pthread_join(thread, NULL) == 0);

    struct connection c = connect_to_peer(tcp, mr, 1, 1);
    for (char turn = 1; turn <= 3; turn++) {
        if (!is_client)
            AWAIT(box.in == turn);
        box.out = turn;
        post_send(&c, IBV_WR_RDMA_WRITE, 1, &box.out, 1, 0);
        if (is_client)
            AWAIT(box.in == turn);
        wait_for_completion(&c);
    }

    if (is_client) {
        post_send(&c, IBV_WR_RDMA_WRITE, 1, &box.out, 1, 2);
        wait_for_completion(&c);
        tcp_notify(tcp);
    } else {
        tcp_wait(tcp);
#ifdef BUGGY
        AWAIT(box.never);
#endif
        AWAIT(box.last);
    }
    tcp_barrier(tcp);
    close_connection(&c);
    return 0;
}
