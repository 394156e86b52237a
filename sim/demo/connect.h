/* The set-up that every verbs program needs: open a NIC, meet the peer over TCP, connect an RC QP. */
#ifndef CONNECT_H
#define CONNECT_H

#include <infiniband/verbs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define FAIL(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), exit(1))
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s: failed: %s", __func__, #condition))

enum { NIC_PORT = 1, GID_INDEX = 1 };
enum { ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC };

/* Connects to `server`, or with NULL waits for one client. */
static inline int tcp_open_port(const char *server, const char *port)
{
    struct addrinfo *address, hints = {
        .ai_family = AF_INET, .ai_socktype = SOCK_STREAM, .ai_flags = server ? 0 : AI_PASSIVE,
    };
    CHECK(getaddrinfo(server, port, &hints, &address) == 0);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(fd >= 0);
    if (server) {
        CHECK(connect(fd, address->ai_addr, address->ai_addrlen) == 0);
    } else {
        int listener = fd;
        CHECK(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
        CHECK(bind(listener, address->ai_addr, address->ai_addrlen) == 0);
        CHECK(listen(listener, 1) == 0);
        CHECK((fd = accept(listener, NULL, NULL)) >= 0);
        close(listener);
    }
    freeaddrinfo(address);
    return fd;
}

static inline int tcp_open(const char *server) { return tcp_open_port(server, "7471"); }

static inline void tcp_send(int tcp, const void *bytes, size_t length)
{
    CHECK(send(tcp, bytes, length, MSG_NOSIGNAL) == (ssize_t)length);
}

static inline void tcp_receive(int tcp, void *bytes, size_t length)
{
    CHECK(recv(tcp, bytes, length, MSG_WAITALL) == (ssize_t)length);
}

static inline void tcp_notify(int tcp) { tcp_send(tcp, "!", 1); }
static inline void tcp_wait(int tcp) { tcp_receive(tcp, &(char){0}, 1); }

static inline void tcp_barrier(int tcp)
{
    tcp_notify(tcp);
    tcp_wait(tcp);
}

/* Opens the host's `index`th NIC, counting round from device number $FIRST_NIC. */
static inline struct ibv_pd *open_nic(int index)
{
    int count;
    struct ibv_device **devices = ibv_get_device_list(&count);
    CHECK(devices && count > 0);
    const char *first = getenv("FIRST_NIC");
    unsigned number = index + (first ? atoi(first) : 0);
    struct ibv_context *context = ibv_open_device(devices[number % count]);
    CHECK(context);
    ibv_free_device_list(devices);
    struct ibv_pd *pd = ibv_alloc_pd(context);
    CHECK(pd);
    return pd;
}

static inline struct ibv_mr *register_memory(struct ibv_pd *pd, void *memory, size_t length)
{
    struct ibv_mr *mr = ibv_reg_mr(pd, memory, length, ACCESS);
    CHECK(mr);
    return mr;
}

/* What one side tells the other. */
struct endpoint {
    union ibv_gid gid;
    uint64_t address;
    uint32_t rkey, qp_num, lid, mtu;
};

/* A QP, its CQ, and the region on each side that it serves. */
struct connection {
    struct ibv_qp *qp;
    struct ibv_cq *cq;
    struct ibv_mr *mr;
    struct endpoint self, peer;
};

/* Leaves the QP in INIT. */
static inline struct connection create_connection_on(struct ibv_cq *cq, struct ibv_mr *mr, int send_depth, int recv_depth)
{
    struct connection c = { .mr = mr, .cq = cq };
    CHECK(cq);
    struct ibv_qp_init_attr create = {
        .qp_type = IBV_QPT_RC, .send_cq = c.cq, .recv_cq = c.cq,
        .cap = { .max_send_wr = send_depth, .max_recv_wr = recv_depth, .max_send_sge = 1, .max_recv_sge = 1 },
    };
    CHECK(c.qp = ibv_create_qp(mr->pd, &create));
    struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = NIC_PORT, .qp_access_flags = ACCESS };
    CHECK(ibv_modify_qp(c.qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);

    struct ibv_port_attr port;
    CHECK(ibv_query_port(mr->context, NIC_PORT, &port) == 0);
    c.self = (struct endpoint){
        .address = (uintptr_t)mr->addr, .rkey = mr->rkey,
        .qp_num = c.qp->qp_num, .lid = port.lid, .mtu = port.active_mtu,
    };
    CHECK(ibv_query_gid(mr->context, NIC_PORT, GID_INDEX, &c.self.gid) == 0);
    return c;
}

static inline struct connection create_connection(struct ibv_mr *mr, int send_depth, int recv_depth)
{
    struct ibv_cq *cq = ibv_create_cq(mr->context, 2 * (send_depth + recv_depth), NULL, NULL, 0);
    return create_connection_on(cq, mr, send_depth, recv_depth);
}

static inline void exchange_endpoints(struct connection *c, int tcp)
{
    tcp_send(tcp, &c->self, sizeof c->self);
    tcp_receive(tcp, &c->peer, sizeof c->peer);
}

static inline enum ibv_mtu smaller_active_mtu(const struct connection *c)
{
    return c->self.mtu < c->peer.mtu ? c->self.mtu : c->peer.mtu;
}

struct path {
    enum ibv_mtu mtu;
    uint8_t min_rnr_timer, rnr_retry;
    uint32_t psn;
};

static inline struct path usual_path(enum ibv_mtu mtu)
{
    return (struct path){ .mtu = mtu, .min_rnr_timer = 12, .rnr_retry = 7 };
}

static inline void make_ready_to_receive(struct connection *c, struct path path)
{
    struct ibv_qp_attr rtr = {
        .qp_state = IBV_QPS_RTR, .path_mtu = path.mtu, .dest_qp_num = c->peer.qp_num, .rq_psn = path.psn,
        .max_dest_rd_atomic = 4, .min_rnr_timer = path.min_rnr_timer,
        .ah_attr = {
            .port_num = NIC_PORT, .dlid = c->peer.lid, .is_global = 1,
            .grh = { .dgid = c->peer.gid, .sgid_index = GID_INDEX, .hop_limit = 64 },
        },
    };
    CHECK(ibv_modify_qp(c->qp, &rtr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                        IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
}

static inline void make_ready_with(struct connection *c, struct path path)
{
    make_ready_to_receive(c, path);
    struct ibv_qp_attr rts = {
        .qp_state = IBV_QPS_RTS, .timeout = 14, .retry_cnt = 6, .rnr_retry = path.rnr_retry,
        .max_rd_atomic = 4, .sq_psn = path.psn,
    };
    CHECK(ibv_modify_qp(c->qp, &rts, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                        IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC) == 0);
}

static inline void make_ready(struct connection *c, enum ibv_mtu mtu) { make_ready_with(c, usual_path(mtu)); }

/* Returns once both QPs are in RTS. */
static inline struct connection establish(int tcp, struct connection c)
{
    exchange_endpoints(&c, tcp);
    make_ready(&c, smaller_active_mtu(&c));
    tcp_barrier(tcp);
    return c;
}

static inline struct connection connect_to_peer(int tcp, struct ibv_mr *mr, int send_depth, int recv_depth)
{
    return establish(tcp, create_connection(mr, send_depth, recv_depth));
}

static inline void close_connection(struct connection *c)
{
    CHECK(ibv_destroy_qp(c->qp) == 0);
    CHECK(ibv_destroy_cq(c->cq) == 0);
}

/* Posts one signaled request. `offset` is into the peer's region; a SEND ignores it. */
static inline void post_send(struct connection *c, enum ibv_wr_opcode opcode, uint64_t wr_id,
                             const void *bytes, uint32_t length, uint64_t offset)
{
    struct ibv_sge sge = { (uintptr_t)bytes, length, c->mr->lkey };
    struct ibv_send_wr *bad, wr = {
        .wr_id = wr_id, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED,
        .sg_list = &sge, .num_sge = length > 0, .wr.rdma = { c->peer.address + offset, c->peer.rkey },
    };
    CHECK(ibv_post_send(c->qp, &wr, &bad) == 0);
}

static inline void post_recv(struct connection *c, uint64_t wr_id, void *bytes, uint32_t length)
{
    struct ibv_sge sge = { (uintptr_t)bytes, length, c->mr->lkey };
    struct ibv_recv_wr *bad, wr = { .wr_id = wr_id, .sg_list = &sge, .num_sge = length > 0 };
    CHECK(ibv_post_recv(c->qp, &wr, &bad) == 0);
}

/* Polls for the next completion, which must be a success. */
static inline struct ibv_wc wait_for_completion(struct connection *c)
{
    struct ibv_wc wc;
    int polled;
    while ((polled = ibv_poll_cq(c->cq, 1, &wc)) == 0)
        continue;
    CHECK(polled == 1);
    if (wc.status != IBV_WC_SUCCESS)
        FAIL("status %d (%s), vendor syndrome %#x", wc.status, ibv_wc_status_str(wc.status), wc.vendor_err);
    return wc;
}

#endif
