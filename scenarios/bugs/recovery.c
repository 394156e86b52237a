/*
 * A client WRITEs batches, each over a new connection, and carries on after a batch fails. Where it
 * cannot, it exits. Its mistakes show only when something does fail.
 *
 * It resets the QP of a failed batch and then waits for completions, which a reset discards (FL-6).
 * With -DCACHED_GID it keeps a GID's index across a link flap, and with -DLEAK a set-up that fails
 * midway keeps its region.
 * The fixes: drain in ERR, look the index up each time, and undo a partial set-up.
 */
#include "common.h"
#include <assert.h>

enum { BATCHES = 5, DEPTH = 4, SIZE = 1024, ATTEMPTS = 5, PATIENCE_MS = 50 };

#if defined CACHED_GID
enum { RESETS_FIRST = false, CACHES_INDEX = !FIXED, LEAKS = false };
#elif defined LEAK
enum { RESETS_FIRST = false, CACHES_INDEX = false, LEAKS = !FIXED };
#else
enum { RESETS_FIRST = !FIXED, CACHES_INDEX = false, LEAKS = false };
#endif

static char memory[SIZE];
static struct ibv_pd *pd;

static int find_gid(union ibv_gid *gid)
{
    for (int index = 0; index < 8; index++)
        if (ibv_query_gid(pd->context, NIC_PORT, index, gid) == 0 && gid->raw[10] == 0xff && gid->raw[11] == 0xff)
            return index;
    FAIL("the port has no IPv4 GID");
}

static bool try_to_create(struct connection *c)
{
    if (!(c->mr = ibv_reg_mr(pd, memory, SIZE, ACCESS)))
        return false;
    c->cq = ibv_create_cq(pd->context, DEPTH, NULL, NULL, 0);
    struct ibv_qp_init_attr create = {
        .qp_type = IBV_QPT_RC, .send_cq = c->cq, .recv_cq = c->cq, .cap = { DEPTH, 1, 1, 1, 0 },
    };
    if (c->cq && (c->qp = ibv_create_qp(pd, &create)))
        return true;
    CHECK(!c->cq || ibv_destroy_cq(c->cq) == 0);
    CHECK(LEAKS || ibv_dereg_mr(c->mr) == 0);
    return false;
}

static void connect_qp(struct connection *c, int tcp)
{
    static int gid_index = -1;
    struct ibv_qp_attr a = {
        .qp_state = IBV_QPS_INIT, .port_num = NIC_PORT, .qp_access_flags = ACCESS, .path_mtu = IBV_MTU_1024,
        .timeout = 14, .retry_cnt = 6, .ah_attr = { .port_num = NIC_PORT, .is_global = 1, .grh.hop_limit = 64 },
    };
    CHECK(ibv_modify_qp(c->qp, &a, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
    c->self = (struct endpoint){ .address = (uintptr_t)memory, .rkey = c->mr->rkey, .qp_num = c->qp->qp_num };
    find_gid(&c->self.gid);
    exchange_endpoints(c, tcp);

    a.qp_state = IBV_QPS_RTR;
    a.dest_qp_num = c->peer.qp_num;
    a.ah_attr.grh.dgid = c->peer.gid;
    for (int attempt = 0;; attempt++) {
        if (gid_index < 0 || !CACHES_INDEX)
            gid_index = find_gid(&c->self.gid);
        a.ah_attr.grh.sgid_index = gid_index;
        if (ibv_modify_qp(c->qp, &a, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0)
            break;
        sleep(1);
        struct ibv_port_attr port;
        CHECK(ibv_query_port(pd->context, NIC_PORT, &port) == 0 && port.state == IBV_PORT_ACTIVE);
        struct ibv_qp_attr now;
        CHECK(ibv_query_qp(c->qp, &now, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}) == 0 && now.qp_state == IBV_QPS_INIT);
        assert(attempt < ATTEMPTS && "an active port takes its own GID");
    }
    a.qp_state = IBV_QPS_RTS;
    CHECK(ibv_modify_qp(c->qp, &a, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                        IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC) == 0);
    tcp_barrier(tcp);
}

static void write_batch(struct connection *c)
{
    struct ibv_wc wc;
    int unfinished = DEPTH;
    for (int i = 0; i < DEPTH; i++)
        post_send(c, IBV_WR_RDMA_WRITE, 0, memory, SIZE, 0);
    for (int waited = 0; unfinished && waited < PATIENCE_MS; waited++) {
        usleep(1000);
        while (ibv_poll_cq(c->cq, 1, &wc) == 1)
            unfinished--;
    }
    if (unfinished) {
        struct ibv_qp_attr stop = { .qp_state = RESETS_FIRST ? IBV_QPS_RESET : IBV_QPS_ERR };
        CHECK(ibv_modify_qp(c->qp, &stop, IBV_QP_STATE) == 0);
    }
    while (unfinished)
        unfinished -= ibv_poll_cq(c->cq, 1, &wc);
}

int main(int argc, char **argv)
{
    int tcp = tcp_open_impatiently(argv[1]);
    pd = open_nic(0);
    for (int batch = 0; batch < BATCHES; batch++) {
        struct connection c;
        for (int attempt = 0; !try_to_create(&c); attempt++)
            CHECK(attempt < ATTEMPTS);
        connect_qp(&c, tcp);
        if (argc > 1)
            write_batch(&c);
        tcp_barrier(tcp);
        close_connection(&c);
        CHECK(ibv_dereg_mr(c.mr) == 0);
    }
    assert(ibv_dealloc_pd(pd) == 0);
    return 0;
}
