/*
 * A client assumes a limit instead of asking for it.
 *
 * By default it sends 128 bytes inline (POST-4). With -DREAD_DEPTH it keeps more READs in flight
 * than its peer's QP takes (RC-15). The fix: query the limit, and keep to it.
 */
#include "common.h"

enum { REQUESTS = 16, BLOCK = 8192, RECORD = 128 };

static char blocks[REQUESTS][BLOCK];

#ifdef READ_DEPTH
/* `make_ready` gives both sides a depth of 4. This side then raises its own. */
static void client(struct connection *c)
{
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init;
    CHECK(ibv_query_qp(c->qp, &attr, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MAX_QP_RD_ATOMIC, &init) == 0);
    if (!FIXED)
        attr.max_rd_atomic = REQUESTS;
    static const struct { enum ibv_qp_state state; int mask; } steps[] = {
        { IBV_QPS_RESET, 0 },
        { IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
        { IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
        { IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                       IBV_QP_MAX_QP_RD_ATOMIC },
    };
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        attr.qp_state = steps[i].state;
        CHECK(ibv_modify_qp(c->qp, &attr, IBV_QP_STATE | steps[i].mask) == 0);
    }

    for (int i = 0; i < REQUESTS; i++)
        post_send(c, IBV_WR_RDMA_READ, i, blocks[i], BLOCK, i * BLOCK);
    for (int i = 0; i < REQUESTS; i++)
        wait_for_completion(c);
}
#else
static void client(struct connection *c)
{
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init;
    CHECK(ibv_query_qp(c->qp, &attr, IBV_QP_CAP, &init) == 0);
    bool fits = !FIXED || RECORD <= init.cap.max_inline_data;
    post_flagged(c, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED | (fits ? IBV_SEND_INLINE : 0), blocks[0], RECORD, 0);
    wait_for_completion(c);
}
#endif

int main(int argc, char **argv)
{
    int tcp = tcp_open(argv[1]);
    struct connection c = connect_to_peer(tcp, register_memory(open_nic(0), blocks, sizeof blocks), REQUESTS, 1);

    if (argc > 1)
        client(&c);

    close_together(tcp, &c);
    return 0;
}
