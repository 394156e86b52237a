/*
 * Two hosts connect through rdma_cm. Link with -lrdmacm.
 *
 * The server takes a message that comes before its ESTABLISHED for a protocol error, though the
 * client may well be that far ahead (CM-4). With -DBOTH_CONNECT each side connects when it first
 * needs to, and turns the other away if it is already connecting.
 * The fixes: take messages from the accept on, and let the server give way.
 */
#define _GNU_SOURCE
#include "common.h"
#include <poll.h>
#include <rdma/rdma_cma.h>

enum { SERVER_PORT = 7480, CLIENT_PORT };

static struct rdma_event_channel *channel;
static struct ibv_cq *cq;
static bool is_client, is_connecting, is_established;

static struct rdma_cm_id *create_id(void)
{
    struct rdma_cm_id *id;
    CHECK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
    return id;
}

static void create_qp(struct rdma_cm_id *id)
{
    CHECK(cq = ibv_create_cq(id->verbs, 2, NULL, NULL, 0));
    struct ibv_qp_init_attr attributes = {
        .qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq, .sq_sig_all = 1, .cap = { 1, 1, 1, 1, 0 },
    };
    CHECK(rdma_create_qp(id, NULL, &attributes) == 0);
    CHECK(ibv_post_recv(id->qp, &(struct ibv_recv_wr){ 0 }, &(struct ibv_recv_wr *){ NULL }) == 0);
}

static void start_connecting(int tcp)
{
    struct sockaddr_in peer;
    CHECK(getpeername(tcp, (struct sockaddr *)&peer, &(socklen_t){ sizeof peer }) == 0);
    peer.sin_port = htons(is_client ? SERVER_PORT : CLIENT_PORT);
    CHECK(rdma_resolve_addr(create_id(), NULL, (struct sockaddr *)&peer, 2000) == 0);
    is_connecting = true;
}

static bool has_event_within(long nanoseconds)
{
    struct pollfd events = { .fd = channel->fd, .events = POLLIN };
    return ppoll(&events, 1, &(struct timespec){ .tv_nsec = nanoseconds }, NULL) == 1;
}

static struct rdma_cm_id *handle_event(void)
{
    struct rdma_conn_param parameters = { .retry_count = 6, .rnr_retry_count = 7 };
    struct rdma_cm_event *event;
    CHECK(rdma_get_cm_event(channel, &event) == 0);
    struct rdma_cm_id *id = event->id;
    bool gives_way = FIXED && !is_client;
    if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED) {
        CHECK(rdma_resolve_route(id, 2000) == 0);
    } else if (event->event == RDMA_CM_EVENT_ROUTE_RESOLVED) {
        create_qp(id);
        CHECK(rdma_connect(id, &parameters) == 0);
    } else if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST && is_connecting && !gives_way) {
        CHECK(rdma_reject(id, NULL, 0) == 0);
    } else if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
        create_qp(id);
        CHECK(rdma_accept(id, &parameters) == 0);
    } else if (event->event == RDMA_CM_EVENT_ESTABLISHED) {
        is_established = true;
    } else if (event->event != RDMA_CM_EVENT_REJECTED || !gives_way) {
        FAIL("%s with status %d", rdma_event_str(event->event), event->status);
    }
    CHECK(rdma_ack_cm_event(event) == 0);
    return id;
}

int main(int argc, char **argv)
{
    is_client = argc > 1;
    CHECK(channel = rdma_create_event_channel());
    struct rdma_cm_id *id = create_id();
    struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(is_client ? CLIENT_PORT : SERVER_PORT) };
    CHECK(rdma_bind_addr(id, (struct sockaddr *)&any) == 0 && rdma_listen(id, 1) == 0);
    int tcp = tcp_open(argv[1]);
    tcp_barrier(tcp);

#ifdef BOTH_CONNECT
    if (is_client || !has_event_within(300000))
        start_connecting(tcp);
    while (!is_established)
        handle_event();
#else
    if (is_client) {
        start_connecting(tcp);
        while (!is_established)
            id = handle_event();
        CHECK(ibv_post_send(id->qp, &(struct ibv_send_wr){ .opcode = IBV_WR_SEND }, &(struct ibv_send_wr *){ NULL }) == 0);
    }
    for (struct ibv_wc wc; !cq || ibv_poll_cq(cq, 1, &wc) == 0;)
        if (has_event_within(10000))
            handle_event();
    if (!is_established && !FIXED)
        FAIL("a message came on a connection that is not established");
#endif

    tcp_barrier(tcp);
    return 0;
}
