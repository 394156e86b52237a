/* The verbs of src/journal.rs, whose own code is Rust so that the fuzzer sees its edges. */
#include <errno.h>

#include "connect.h"

/* Weak, so that the fuzzer links and starts without libibverbs. Hosts get rdmasim's. */
#pragma weak ibv_alloc_pd
#pragma weak ibv_create_cq
#pragma weak ibv_create_qp
#pragma weak ibv_dereg_mr
#pragma weak ibv_destroy_qp
#pragma weak ibv_free_device_list
#pragma weak ibv_get_device_list
#pragma weak ibv_modify_qp
#pragma weak ibv_open_device
#pragma weak ibv_query_gid
#pragma weak ibv_query_port
#pragma weak ibv_reg_mr

/* Each function exits on an error that it does not return. */
static struct connection own;

void link_open(void *memory, size_t length)
{
    own = create_connection(register_memory(open_nic(0), memory, length), 1, 1);
}

/* Replaces the QP. Gives false if there is no memory for a new one just now. */
bool link_renew(struct endpoint *self)
{
    CHECK(!own.qp || ibv_destroy_qp(own.qp) == 0);
    own.qp = ibv_create_qp(own.mr->pd, &(struct ibv_qp_init_attr){
        .qp_type = IBV_QPT_RC, .send_cq = own.cq, .recv_cq = own.cq,
        .cap = { .max_send_wr = 1, .max_send_sge = 1 },
    });
    CHECK(own.qp || errno == ENOMEM);
    if (!own.qp)
        return false;
    struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = NIC_PORT, .qp_access_flags = ACCESS };
    CHECK(ibv_modify_qp(own.qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
    *self = own.self;
    self->qp_num = own.qp->qp_num;
    return true;
}

void link_connect(const struct endpoint *peer)
{
    own.peer = *peer;
    make_ready(&own, smaller_active_mtu(&own));
}

/* Copies bytes to the same place in the peer's region. Gives false if the post is refused. */
bool link_post(size_t offset, uint32_t length)
{
    struct ibv_sge sge = { own.self.address + offset, length, own.mr->lkey };
    struct ibv_send_wr *bad, wr = {
        .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED,
        .sg_list = &sge, .num_sge = 1, .wr.rdma = { own.peer.address + offset, own.peer.rkey },
    };
    int error = ibv_post_send(own.qp, &wr, &bad);
    CHECK(error == 0 || error == ENOMEM);
    return error == 0;
}

/* Whether the posted request succeeds. */
bool link_wait(void)
{
    struct ibv_wc wc;
    int polled;
    while ((polled = ibv_poll_cq(own.cq, 1, &wc)) == 0)
        continue;
    CHECK(polled == 1);
    return wc.status == IBV_WC_SUCCESS;
}

/* Afterwards the NIC has written all that it ever will. */
void link_close(void)
{
    CHECK(!own.qp || ibv_destroy_qp(own.qp) == 0);
    CHECK(ibv_dereg_mr(own.mr) == 0);
}
