/* FL-8: draining a QP with a marker of each kind, and sleeping on the channel until it is flushed. */
#include "pair.h"

static struct ibv_wc await_with_events(struct ibv_cq *cq)
{
    struct ibv_wc wc;
    while (ibv_poll_cq(cq, 1, &wc) == 0) {
        CHECK(ibv_req_notify_cq(cq, 0) == 0);
        if (ibv_poll_cq(cq, 1, &wc) == 1)
            break;
        CHECK(ibv_get_cq_event(cq->channel, &cq, &(void *){ NULL }) == 0);
        ibv_ack_cq_events(cq, 1);
    }
    return wc;
}

int main(int argc, char **argv)
{
    meet(argc, argv);
    struct ibv_comp_channel *channel = ibv_create_comp_channel(region->context);
    struct ibv_cq *cq = ibv_create_cq(region->context, DEPTH, NULL, channel, 0);
    CHECK(channel && cq);
    struct connection c = establish(tcp, create_connection_on(cq, region, 1, 1));
    move_to(&c, IBV_QPS_ERR);
    post_send(&c, IBV_WR_SEND, 1, memory[0], SIZE, 0);
    CHECK(await_with_events(cq).status == IBV_WC_WR_FLUSH_ERR);
    post_recv(&c, 2, memory[1], SIZE);
    CHECK(await_with_events(cq).status == IBV_WC_WR_FLUSH_ERR);
    close_connection(&c);
    return 0;
}
