/*
 * A server sleeps on its completion channel while work waits in a CQ (CQ-4, CQ-5).
 *
 * By default it polls and then arms, so what comes between raises no event. With -DNOT_DRAINED it
 * takes one completion for each event, and with -DEDGE_TRIGGERED one event for each wake-up.
 * The fix: fetch every event, arm, and poll until the CQ is empty.
 */
#include <fcntl.h>
#include <sys/epoll.h>

#include "events.h"

enum { MESSAGES = 8, ALL = MESSAGES };

static char byte;

#if defined EDGE_TRIGGERED
enum { PEERS = 2 };

static void server(struct ibv_comp_channel *channel)
{
    int epoll = epoll_create1(0);
    struct epoll_event event = { .events = EPOLLIN | EPOLLET };
    CHECK(fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0);
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, channel->fd, &event) == 0);
    for (int received = 0; received < MESSAGES;) {
        CHECK(epoll_wait(epoll, &event, 1, -1) == 1);
        for (struct ibv_cq *cq; (cq = fetch_event(channel));) {
            ibv_ack_cq_events(cq, 1);
            arm(cq);
            received += reap(cq, ALL);
            if (!FIXED)
                break;
        }
    }
}
#else
enum { PEERS = 1 };

static void server(struct ibv_comp_channel *channel)
{
    for (int received = 0; received < MESSAGES;) {
        struct ibv_cq *cq = fetch_event(channel);
        CHECK(cq);
        ibv_ack_cq_events(cq, 1);
#ifdef NOT_DRAINED
        arm(cq);
        received += reap(cq, FIXED ? ALL : 1);
#else
        received += reap(cq, ALL);
        arm(cq);
        if (FIXED)
            received += reap(cq, ALL);
#endif
    }
}
#endif

int main(int argc, char **argv)
{
    int tcp = tcp_open(argv[1]);
    struct ibv_mr *mr = register_memory(open_nic(0), &byte, 1);
    struct ibv_comp_channel *channel = ibv_create_comp_channel(mr->context);
    struct connection peers[PEERS];
    for (int i = 0; i < PEERS; i++) {
        peers[i] = connect_with_events(tcp, mr, channel, MESSAGES);
        for (int slot = 0; slot < MESSAGES; slot++)
            post_recv(&peers[i], slot, NULL, 0);
        arm(peers[i].cq);
    }
    tcp_barrier(tcp);

    if (argc > 1) {
        for (int i = 0; i < MESSAGES; i++)
            post_send(&peers[i % PEERS], IBV_WR_SEND, i, NULL, 0, 0);
        for (int i = 0; i < MESSAGES; i++)
            wait_for_completion(&peers[i % PEERS]);
    } else {
        server(channel);
    }

    tcp_barrier(tcp);
    return 0;
}
