/* Sends a datagram every second to a QP that does not exist, and never gives up. */
#include "connect.h"

int main(void)
{
    struct ibv_pd *pd = open_nic(0);
    struct connection c = { .cq = ibv_create_cq(pd->context, 4, NULL, NULL, 0) };
    struct ibv_qp_init_attr create = {
        .qp_type = IBV_QPT_UD, .send_cq = c.cq, .recv_cq = c.cq, .cap.max_send_wr = 1,
    };
    CHECK(c.qp = ibv_create_qp(pd, &create));
    struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = NIC_PORT };
    CHECK(ibv_modify_qp(c.qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY) == 0);
    attr.qp_state = IBV_QPS_RTR;
    CHECK(ibv_modify_qp(c.qp, &attr, IBV_QP_STATE) == 0);
    attr.qp_state = IBV_QPS_RTS;
    CHECK(ibv_modify_qp(c.qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN) == 0);

    struct ibv_ah_attr path = { .port_num = NIC_PORT, .is_global = 1, .grh.sgid_index = GID_INDEX };
    CHECK(ibv_query_gid(pd->context, NIC_PORT, GID_INDEX, &path.grh.dgid) == 0);
    struct ibv_send_wr *bad, wr = {
        .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED, .wr.ud = { ibv_create_ah(pd, &path), 7, 0 },
    };
    for (;; sleep(1)) {
        CHECK(ibv_post_send(c.qp, &wr, &bad) == 0);
        wait_for_completion(&c);
    }
}
