/*
 * A server miscounts the events that it acknowledges, and ibv_destroy_cq never returns (CQ-8).
 *
 * By default it skips the ack of an event that finds the CQ empty. With -DTOO_MANY it acks once for
 * each completion, and with -DWRONG_CQ always on its first CQ. The fix: one ack for each event.
 */
#include "events.h"

enum { PEERS = 2, MESSAGES = 16 };

static char byte;
static struct connection peers[PEERS];

static void server(struct ibv_comp_channel *channel)
{
    for (int received = 0; received < MESSAGES;) {
        struct ibv_cq *cq = fetch_event(channel);
        CHECK(cq);
        arm(cq);
        int count = reap(cq, MESSAGES);
        received += count;
#if defined TOO_MANY
        ibv_ack_cq_events(cq, FIXED || count == 0 ? 1 : count);
#elif defined WRONG_CQ
        ibv_ack_cq_events(FIXED ? cq : peers[0].cq, 1);
#else
        if (count > 0 || FIXED)
            ibv_ack_cq_events(cq, 1);
#endif
    }
}

int main(int argc, char **argv)
{
    int tcp = tcp_open(argv[1]);
    struct ibv_mr *mr = register_memory(open_nic(0), &byte, 1);
    struct ibv_comp_channel *channel = ibv_create_comp_channel(mr->context);
    for (int i = 0; i < PEERS; i++) {
        peers[i] = connect_with_events(tcp, mr, channel, MESSAGES);
        for (int slot = 0; slot < MESSAGES / PEERS; slot++)
            post_recv(&peers[i], slot, NULL, 0);
        arm(peers[i].cq);
    }
    tcp_barrier(tcp);

    if (argc > 1) {
        for (int i = 0; i < MESSAGES; i++)
            transfer(&peers[i % PEERS], IBV_WR_SEND, NULL, 0, 0);
    } else {
        server(channel);
    }

    tcp_barrier(tcp);
    for (int i = 0; i < PEERS; i++)
        close_connection(&peers[i]);
    return 0;
}
