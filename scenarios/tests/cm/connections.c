/* Connections between two hosts, as librdmacm shows them. */
#include "cm.h"

static char buffer[256];

static void post_receive(struct rdma_cm_id *id) {
    struct ibv_mr *mr = rdma_reg_msgs(id, buffer, sizeof buffer);
    CHECK(mr && !rdma_post_recv(id, NULL, buffer, sizeof buffer, mr));
}

static struct rdma_cm_id *accepted(void) {
    listener(RDMA_PS_TCP);
    struct rdma_cm_id *id = with_qp(EXPECT(CONNECT_REQUEST, 0).id);
    post_receive(id);
    CHECK(!rdma_accept(id, NULL));
    return id;
}

static struct rdma_cm_id *connected(void) {
    struct rdma_cm_id *id = with_qp(routed(RDMA_PS_TCP, PORT));
    CHECK(!rdma_connect(id, NULL));
    EXPECT(ESTABLISHED, 0);
    return id;
}

static void lifetime_server(void) {
    struct rdma_cm_id *listening = listener(RDMA_PS_TCP);
    CHECK(!listening->verbs);
    struct event request = EXPECT(CONNECT_REQUEST, 0);
    struct rdma_cm_id *id = with_qp(request.id);
    CHECK(id != listening && id->context == &channel && ntohs(rdma_get_src_port(id)) == PORT);
    CHECK(request.conn.private_data_len == 56 && !strcmp(request.data, "hello"));
    CHECK(request.conn.responder_resources == 3 && request.conn.initiator_depth == 4);
    struct rdma_conn_param reply = {"welcome", 8, .responder_resources = 2, .initiator_depth = 1,
                                    .retry_count = 1, .rnr_retry_count = 6};
    CHECK(!rdma_accept(id, &reply));
    struct ibv_qp_attr attr = attributes(id);
    CHECK(attr.qp_state == IBV_QPS_RTS && attr.dest_qp_num == request.conn.qp_num);
    CHECK(attr.retry_cnt == 7 && attr.rnr_retry == 5 && attr.min_rnr_timer == 0);
    CHECK(attr.max_dest_rd_atomic == 2 && attr.max_rd_atomic == 1);
    EXPECT(ESTABLISHED, 0);
    FAILS(rdma_notify(id, IBV_EVENT_COMM_EST), EISCONN);
    EXPECT(DISCONNECTED, 0);
    CHECK(attributes(id).qp_state == IBV_QPS_RTS);
    CHECK(!rdma_disconnect(id));
    EXPECT(TIMEWAIT_EXIT, 0);
}

static void lifetime_client(void) {
    struct rdma_cm_id *id = with_qp(routed(RDMA_PS_TCP, PORT));
    CHECK(attributes(id).qp_state == IBV_QPS_INIT && id->route.num_paths == 1);
    FAILS(rdma_connect(id, &(struct rdma_conn_param){buffer, 57, .srq = 0}), EINVAL);
    struct rdma_conn_param request = {"hello", 6, .responder_resources = 4, .initiator_depth = 3,
                                      .retry_count = 20, .rnr_retry_count = 5};
    CHECK(!rdma_connect(id, &request));
    struct event reply = EXPECT(ESTABLISHED, 0);
    CHECK(reply.conn.private_data_len == 196 && !strcmp(reply.data, "welcome"));
    struct ibv_qp_attr attr = attributes(id);
    CHECK(attr.qp_state == IBV_QPS_RTS && attr.retry_cnt == 7 && attr.rnr_retry == 6);
    CHECK(attr.max_dest_rd_atomic == 1 && attr.max_rd_atomic == 2);
    CHECK(attr.timeout >= 17 && attr.timeout <= 19);
    CHECK(!has_event(channel, 500));
    CHECK(!rdma_disconnect(id) && !rdma_disconnect(id));
    CHECK(attributes(id).qp_state == IBV_QPS_ERR);
    EXPECT(DISCONNECTED, 0);
    EXPECT(TIMEWAIT_EXIT, 0);
}

static void rejects_server(void) {
    listener(RDMA_PS_TCP);
    struct rdma_cm_id *id = EXPECT(CONNECT_REQUEST, 0).id;
    FAILS(rdma_reject(id, buffer, 149), EINVAL);
    CHECK(!rdma_reject(id, "busy", 5));
    CHECK(!rdma_destroy_id(EXPECT(CONNECT_REQUEST, 0).id));
    id = with_qp(EXPECT(CONNECT_REQUEST, 0).id);
    FAILS(rdma_accept(id, &(struct rdma_conn_param){buffer, 197, .srq = 0}), EINVAL);
    id = with_qp(EXPECT(CONNECT_REQUEST, 0).id);
    CHECK(!has_event(channel, 2000));
    FAILS(rdma_accept(id, NULL), EINVAL);
}

static struct event rejected(int port, int status) {
    struct rdma_cm_id *id = with_qp(routed(RDMA_PS_TCP, port));
    CHECK(!rdma_connect(id, NULL));
    struct event event = EXPECT(REJECTED, status);
    CHECK(attributes(id).qp_state == IBV_QPS_ERR && event.conn.private_data_len == 148);
    return event;
}

static void rejects_client(void) {
    rejected(PORT + 1, 8);
    CHECK(!strcmp(rejected(PORT, 28).data, "busy"));
    rejected(PORT, 28);
    rejected(PORT, 28);

    struct rdma_cm_id *id = with_qp(routed(RDMA_PS_TCP, PORT + 1));
    CHECK(!rdma_migrate_id(id, NULL));
    FAILS(rdma_connect(id, NULL), ECONNREFUSED);

    id = with_qp(routed(RDMA_PS_TCP, PORT));
    CHECK(!rdma_connect(id, NULL) && !has_event(channel, 500));
    rdma_destroy_ep(id);
}

static void own_qp_server(void) {
    accepted();
    CHECK(!has_event(channel, 500));
    EXPECT(ESTABLISHED, 0);
    EXPECT(DISCONNECTED, 0);
}

static void own_qp_client(void) {
    struct rdma_cm_id *id = routed(RDMA_PS_TCP, PORT);
    CHECK(!rdma_connect(id, &(struct rdma_conn_param){.qp_num = 0x1234}));
    struct event response = EXPECT(CONNECT_RESPONSE, 0);
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR};
    int mask;
    CHECK(!rdma_init_qp_attr(id, &attr, &mask));
    CHECK(mask & IBV_QP_DEST_QPN && attr.dest_qp_num == response.conn.qp_num);
    sleep(1);
    CHECK(!rdma_establish(id));
    sleep(1);
}

static void exit_server(void) {
    accepted();
    EXPECT(ESTABLISHED, 0);
    EXPECT(DISCONNECTED, 0);
}

static void exit_client(void) {
    connected();
    sleep(1);
}

static void slow_disconnect_server(void) {
    exit_server();
    sleep(100);
}

static void slow_disconnect_client(void) {
    CHECK(!rdma_disconnect(connected()));
    EXPECT(DISCONNECTED, -ETIMEDOUT);
}

static void one_message_server(void) {
    struct rdma_cm_id *id = accepted();
    struct ibv_wc wc;
    EXPECT(ESTABLISHED, 0);
    CHECK(rdma_get_recv_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
    CHECK(!rdma_disconnect(id));
    EXPECT(DISCONNECTED, 0);
}

/* Clears the source of that message before it has polled the completion. */
static void reuse_source(int is_told) {
    struct rdma_cm_id *id = connected();
    struct ibv_mr *mr = rdma_reg_msgs(id, buffer, sizeof buffer);
    struct ibv_wc wc;
    memset(buffer, 1, sizeof buffer);
    CHECK(mr && !rdma_post_send(id, NULL, buffer, sizeof buffer, mr, IBV_SEND_SIGNALED));
    if (is_told)
        EXPECT(DISCONNECTED, 0);
    else
        usleep(100000);
    memset(buffer, 0, sizeof buffer);
    CHECK(rdma_get_send_comp(id, &wc) == 1);
}

static void told_client(void) {
    reuse_source(1);
}

static void untold_client(void) {
    reuse_source(0);
}

/* Whether the first message has come and ESTABLISHED has not. */
static int data_beats_established(void) {
    struct rdma_cm_id *id = accepted();
    struct ibv_wc wc;
    CHECK(rdma_get_recv_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
    int is_early = !has_event(channel, 0);
    EXPECT(ESTABLISHED, 0);
    EXPECT(DISCONNECTED, 0);
    return is_early;
}

static void trusting_server(void) {
    CHECK(!data_beats_established());
}

static void tolerant_server(void) {
    data_beats_established();
}

static void eager_client(void) {
    struct rdma_cm_id *id = connected();
    struct ibv_wc wc;
    CHECK(!rdma_post_send(id, NULL, "hi", 3, NULL, IBV_SEND_INLINE | IBV_SEND_SIGNALED));
    CHECK(rdma_get_send_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
}

static void receive_datagram(struct rdma_cm_id *id) {
    struct ibv_wc wc;
    CHECK(rdma_get_recv_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
    CHECK(!strcmp(buffer + sizeof(struct ibv_grh), "hi"));
}

static void send_datagram(struct rdma_cm_id *id, struct rdma_ud_param to) {
    struct ibv_ah *ah = ibv_create_ah(id->pd, &to.ah_attr);
    struct ibv_wc wc;
    int flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED;
    CHECK(ah && to.qkey == RDMA_UDP_QKEY);
    CHECK(!rdma_post_ud_send(id, NULL, "hi", 3, NULL, flags, ah, to.qp_num));
    CHECK(rdma_get_send_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
}

static void lookup_server(void) {
    listener(RDMA_PS_UDP);
    CHECK(!rdma_reject(EXPECT(CONNECT_REQUEST, 0).id, NULL, 0));
    struct event request = EXPECT(CONNECT_REQUEST, 0);
    CHECK(request.ud.private_data_len == 180);
    post_receive(with_qp(request.id));
    CHECK(!rdma_accept(request.id, NULL));
    receive_datagram(request.id);
    CHECK(!has_event(channel, 500));
}

static void lookup_client(void) {
    CHECK(!rdma_connect(with_qp(routed(RDMA_PS_UDP, PORT + 1)), NULL));
    EXPECT(UNREACHABLE, 1);
    CHECK(!rdma_connect(with_qp(routed(RDMA_PS_UDP, PORT)), NULL));
    EXPECT(UNREACHABLE, 2);
    struct rdma_cm_id *id = with_qp(routed(RDMA_PS_UDP, PORT));
    CHECK(!rdma_connect(id, NULL));
    struct event found = EXPECT(ESTABLISHED, 0);
    CHECK(found.ud.private_data_len == 136);
    send_datagram(id, found.ud);
}

static struct event joined(void) {
    struct rdma_cm_id *id = new_id(RDMA_PS_UDP);
    CHECK(!rdma_resolve_addr(id, NULL, address("239.1.2.3", 0), TIMEOUT_MS));
    EXPECT(ADDR_RESOLVED, 0);
    post_receive(with_qp(id));
    CHECK(!rdma_join_multicast(id, address("239.1.2.3", 0), buffer));
    struct event event = EXPECT(MULTICAST_JOIN, 0);
    CHECK(event.id == id && event.ud.private_data == buffer && event.ud.qp_num == 0xffffff);
    return event;
}

static void multicast_server(void) {
    struct rdma_cm_id *id = joined().id;
    receive_datagram(id);
    CHECK(!rdma_leave_multicast(id, address("239.1.2.3", 0)));
    rdma_destroy_ep(id);
}

static void multicast_client(void) {
    struct event event = joined();
    send_datagram(event.id, event.ud);
}

int main(int argc, char **argv) {
    static const struct test tests[] = {
        {"lifetime", lifetime_server, lifetime_client},
        {"rejects", rejects_server, rejects_client},
        {"own-qp", own_qp_server, own_qp_client},
        {"exit", exit_server, exit_client},
        {"slow-disconnect", slow_disconnect_server, slow_disconnect_client},
        {"told", one_message_server, told_client},
        {"untold", one_message_server, untold_client},
        {"trusting", trusting_server, eager_client},
        {"tolerant", tolerant_server, eager_client},
        {"lookup", lookup_server, lookup_client},
        {"multicast", multicast_server, multicast_client},
        {0},
    };
    return run(tests, argc, argv);
}
