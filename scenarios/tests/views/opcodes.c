/* Sends every kind of packet, and then fails so that there is a replay file. */
#include "connect.h"
#include <arpa/inet.h>

enum { SHORT = 5, QKEY = 0x1234, RIGHTS = ACCESS | IBV_ACCESS_REMOTE_ATOMIC };

static const uint32_t lengths[] = { SHORT, 2501, 1025, 0 };
static _Alignas(4096) char memory[1 << 14];
static struct ibv_mr *mr;
static struct ibv_ah_attr address = { .port_num = NIC_PORT, .is_global = 1, .grh.sgid_index = GID_INDEX };

/* A QP that is connected to itself. Its PSNs soon wrap. */
static struct connection open_qp(enum ibv_qp_type type)
{
    struct connection c = { .mr = mr, .cq = ibv_create_cq(mr->context, 64, NULL, NULL, 0) };
    struct ibv_qp_init_attr create = { .qp_type = type, .send_cq = c.cq, .recv_cq = c.cq, .cap = { 4, 32, 1, 1 } };
    CHECK(c.qp = ibv_create_qp(mr->pd, &create));
    struct ibv_qp_attr attr = {
        .port_num = NIC_PORT, .qp_access_flags = RIGHTS, .qkey = QKEY, .path_mtu = IBV_MTU_1024,
        .dest_qp_num = c.qp->qp_num, .ah_attr = address, .rq_psn = 0xfffffe, .sq_psn = 0xfffffe,
        .max_dest_rd_atomic = 1, .max_rd_atomic = 1, .min_rnr_timer = 12, .timeout = 14, .retry_cnt = 6,
    };
    int connected = type == IBV_QPT_UD ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    int masks[] = {
        IBV_QP_PKEY_INDEX | IBV_QP_PORT | (connected ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY), connected, IBV_QP_SQ_PSN,
    };
    if (type == IBV_QPT_RC) {
        masks[1] |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
        masks[2] |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    }
    for (int step = 0; step < 3; step++) {
        attr.qp_state = IBV_QPS_INIT + step;
        CHECK(ibv_modify_qp(c.qp, &attr, IBV_QP_STATE | masks[step]) == 0);
    }
    return c;
}

static struct ibv_send_wr request(enum ibv_wr_opcode opcode)
{
    return (struct ibv_send_wr){ .opcode = opcode, .imm_data = htonl(0x01020304), .wr.rdma = { 0x1000, mr->rkey } };
}

static int perform(struct connection *c, struct ibv_send_wr wr, uint32_t length)
{
    struct ibv_wc wc;
    wr.sg_list = &(struct ibv_sge){ 0, length, mr->lkey };
    wr.num_sge = length > 0;
    wr.wr_id = 1;
    wr.send_flags |= IBV_SEND_SIGNALED;
    CHECK(ibv_post_send(c->qp, &wr, &(struct ibv_send_wr *){0}) == 0);
    while (ibv_poll_cq(c->cq, 1, &wc) == 0 || wc.wr_id != 1)
        continue;
    usleep(100);
    return wc.status;
}

static struct connection with_receives(struct connection c)
{
    for (int i = 0; i < 32; i++)
        post_recv(&c, 2, (void *)0x2000, 4096);
    return c;
}

int main(void)
{
    struct ibv_pd *pd = open_nic(0);
    /* Addresses count from 0, so that the test knows them. */
    CHECK(mr = ibv_reg_mr_iova(pd, memory, sizeof memory, 0, RIGHTS | IBV_ACCESS_MW_BIND));
    CHECK(ibv_query_gid(pd->context, NIC_PORT, GID_INDEX, &address.grh.dgid) == 0);
    struct connection rc = with_receives(open_qp(IBV_QPT_RC)), uc = with_receives(open_qp(IBV_QPT_UC));
    for (int opcode = IBV_WR_RDMA_WRITE; opcode <= IBV_WR_RDMA_READ; opcode++) {
        for (int i = 0; i < 4; i++) {
            CHECK(perform(&rc, request(opcode), lengths[i]) == 0);
            CHECK(opcode == IBV_WR_RDMA_READ || perform(&uc, request(opcode), lengths[i]) == 0);
        }
    }
    struct ibv_send_wr atomic = { .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .wr.atomic = { 0x3800, 7, 0, mr->rkey } };
    CHECK(perform(&rc, atomic, 8) == 0);
    atomic.opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
    atomic.wr.atomic.swap = 9;
    CHECK(perform(&rc, atomic, 8) == 0);

    for (int i = 0; i < 4; i++) {
        struct ibv_mw *window = ibv_alloc_mw(pd, IBV_MW_TYPE_2);
        CHECK(window);
        uint32_t rkey = ibv_inc_rkey(window->rkey);
        struct ibv_send_wr bind = { .opcode = IBV_WR_BIND_MW, .bind_mw = { window, rkey, { mr, 0, 64, IBV_ACCESS_REMOTE_READ } } };
        CHECK(perform(&rc, bind, 0) == 0);
        CHECK(perform(&rc, (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = rkey }, lengths[i]) == 0);
    }

    struct connection ud = with_receives(open_qp(IBV_QPT_UD));
    for (int opcode = IBV_WR_SEND; opcode <= IBV_WR_SEND_WITH_IMM; opcode++) {
        struct ibv_send_wr wr = request(opcode);
        wr.send_flags = IBV_SEND_SOLICITED;
        wr.wr.ud = (__typeof__(wr.wr.ud)){ ibv_create_ah(pd, &address), ud.qp->qp_num, QKEY };
        CHECK(perform(&ud, wr, SHORT) == 0 && perform(&ud, wr, 0) == 0);
    }

    struct connection unready = open_qp(IBV_QPT_RC);
    CHECK(perform(&unready, request(IBV_WR_SEND), 0) == IBV_WC_RNR_RETRY_EXC_ERR);
    struct ibv_send_wr forbidden = request(IBV_WR_RDMA_WRITE);
    forbidden.wr.rdma.rkey++;
    CHECK(perform(&rc, forbidden, SHORT) != 0);
    return 42;
}
