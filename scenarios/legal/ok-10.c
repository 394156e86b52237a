/* OK-10: arming twice, events that find nothing, batched acks, and never reading asynchronous events. */
#include "pair.h"

enum { MESSAGES = 5 };

int main(int argc, char **argv)
{
    meet(argc, argv);
    struct ibv_comp_channel *channel = ibv_create_comp_channel(region->context);
    struct ibv_cq *cq = ibv_create_cq(region->context, DEPTH, NULL, channel, 0);
    struct connection c = create_connection_on(cq, region, DEPTH, DEPTH);
    exchange_endpoints(&c, tcp);
    /* A QP that receives in RTR raises COMM_EST. */
    (is_client ? make_ready_with : make_ready_to_receive)(&c, usual_path(smaller_active_mtu(&c)));
    tcp_barrier(tcp);

    for (int i = 0; i < MESSAGES; i++) {
        CHECK(ibv_req_notify_cq(cq, 0) == 0 && ibv_req_notify_cq(cq, 0) == 0);
        if (is_client)
            post_send(&c, IBV_WR_SEND, 0, memory[0], SIZE, 0);
        else
            post_recv(&c, 0, memory[0], SIZE);
        wait_for_completion(&c);
        CHECK(ibv_get_cq_event(channel, &cq, &(void *){ NULL }) == 0);
        CHECK(ibv_poll_cq(cq, 1, &(struct ibv_wc){ 0 }) == 0);
    }
    ibv_ack_cq_events(cq, 2);
    ibv_ack_cq_events(cq, MESSAGES - 2);
    tcp_barrier(tcp);
    close_connection(&c);
    CHECK(ibv_destroy_comp_channel(channel) == 0);
}
