/* OK-12: garbage in fields that the opcode or mask does not select, LOCAL_WRITE in qp_access_flags
 * (as in all these programs), a needless fence, any starting PSN, and logging the invalid fields
 * of a failed completion. */
#include "pair.h"

static void post_amid_garbage(struct connection *c, enum ibv_wr_opcode opcode)
{
    struct ibv_sge sge = { (uintptr_t)memory[0], SIZE, region->lkey };
    struct ibv_send_wr *bad, wr;
    memset(&wr, 0xa5, sizeof wr);
    wr.next = NULL;
    wr.sg_list = &sge;
    wr.num_sge = 1;
    wr.opcode = opcode;
    wr.send_flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE;
    if (opcode != IBV_WR_SEND) {
        wr.wr.rdma.remote_addr = c->peer.address + SIZE;
        wr.wr.rdma.rkey = c->peer.rkey;
    }
    CHECK(ibv_post_send(c->qp, &wr, &bad) == 0);
    wait_for_completion(c);
}

static void modify_amid_garbage(struct connection *c, enum ibv_qp_state state)
{
    struct ibv_qp_attr attributes;
    memset(&attributes, 0xa5, sizeof attributes);
    attributes.qp_state = state;
    CHECK(ibv_modify_qp(c->qp, &attributes, IBV_QP_STATE) == 0);
}

int main(int argc, char **argv)
{
    meet(argc, argv);
    struct connection c = create_connection(region, DEPTH, DEPTH);
    exchange_endpoints(&c, tcp);
    struct path path = usual_path(smaller_active_mtu(&c));
    path.psn = 0x7ffffffe;
    make_ready_with(&c, path);
    modify_amid_garbage(&c, IBV_QPS_RTS);
    post_recv(&c, 0, memory[2], SIZE);
    tcp_barrier(tcp);

    if (is_client) {
        post_amid_garbage(&c, IBV_WR_RDMA_WRITE);
        post_amid_garbage(&c, IBV_WR_RDMA_READ);
        post_amid_garbage(&c, IBV_WR_SEND);
    } else {
        wait_for_completion(&c);
        post_recv(&c, 0, memory[2], SIZE);
    }
    tcp_barrier(tcp);

    modify_amid_garbage(&c, IBV_QPS_ERR);
    struct ibv_wc wc = next_completion(c.cq);
    printf("%s: opcode %d, %u bytes, immediate %u, flags %#x, from QP %u\n", ibv_wc_status_str(wc.status),
           wc.opcode, wc.byte_len, wc.imm_data, wc.wc_flags, wc.src_qp);
}
