/* The verbs that only the installed header declares, and libraries that load beside ours. */
#include "loopback.h"
#include <infiniband/efadv.h>
#include <infiniband/mlx5dv.h>
#include <pthread.h>

static struct ibv_cq_ex *cq;

static struct ibv_qp_ex *extended_loopback(struct ibv_qp_cap *cap)
{
    CHECK(cq = ibv_create_cq_ex(pd->context, &(struct ibv_cq_init_attr_ex){ .cqe = 4096, .wc_flags = IBV_WC_STANDARD_FLAGS }));
    struct ibv_qp_init_attr_ex create = {
        .qp_type = IBV_QPT_RC, .send_cq = ibv_cq_ex_to_cq(cq), .recv_cq = ibv_cq_ex_to_cq(cq), .cap = *cap, .pd = pd,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ,
    };
    struct ibv_qp *qp = ibv_create_qp_ex(pd->context, &create);
    CHECK(qp);
    *cap = create.cap;
    connect_to_self(qp);
    ibv_qp_to_qp_ex(qp)->wr_flags = IBV_SEND_SIGNALED;
    return ibv_qp_to_qp_ex(qp);
}

/* Starts a batch in which request i writes `value` to byte i. */
static void start_writes(struct ibv_qp_ex *qp, uint32_t count, char value)
{
    ibv_wr_start(qp);
    for (qp->wr_id = 0; qp->wr_id < count; qp->wr_id++) {
        ibv_wr_rdma_write(qp, mr->rkey, (uintptr_t)memory + qp->wr_id);
        ibv_wr_set_inline_data(qp, &value, 1);
    }
}

/* POST-11, CQ-10, with batches that do not fit in the log. */
static void batches(void)
{
    struct ibv_qp_cap cap = depth(1024);
    struct ibv_qp_ex *qp = extended_loopback(&cap);
    start_writes(qp, cap.max_send_wr + 1, 'a');
    CHECK(ibv_wr_complete(qp) == ENOMEM);
    start_writes(qp, 3, 'b');
    ibv_wr_abort(qp);
    start_writes(qp, 3, 'c');
    ibv_wr_set_inline_data(qp, memory, cap.max_inline_data + 1);
    CHECK(ibv_wr_complete(qp) != 0);
    sleep(10);
    CHECK(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}) == ENOENT && memory[0] == 0);

    for (uint32_t count = 4; count <= cap.max_send_wr; count *= 16) {
        start_writes(qp, count, 'd');
        CHECK(ibv_wr_complete(qp) == 0);
        sleep(10);
        CHECK(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}) == 0);
        for (uint32_t i = 0; i < count; i++) {
            CHECK(cq->status == IBV_WC_SUCCESS && cq->wr_id == i && memory[i] == 'd');
            CHECK(ibv_wc_read_opcode(cq) == IBV_WC_RDMA_WRITE && ibv_wc_read_qp_num(cq) == qp->qp_base.qp_num);
            CHECK(ibv_next_poll(cq) == (i + 1 < count ? 0 : ENOENT));
        }
        ibv_end_poll(cq);
    }
}

static void *batch_and_poll(void *shared_qp)
{
    struct ibv_qp_ex *qp = shared_qp;
    for (int i = 0; i < 20; i++) {
        ibv_wr_start(qp);
        ibv_wr_rdma_read(qp, mr->rkey, (uintptr_t)memory);
        usleep(1);
        ibv_wr_set_sge(qp, mr->lkey, (uintptr_t)memory + 64, 8);
        CHECK(ibv_wr_complete(qp) == 0);
        while (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}) == ENOENT)
            continue;
        uint64_t mark = cq->wr_id = (uintptr_t)&mark;
        usleep(50);
        CHECK(cq->wr_id == mark && cq->status == IBV_WC_SUCCESS && ibv_wc_read_byte_len(cq) == 8);
        ibv_end_poll(cq);
    }
    return NULL;
}

/* A batch, and a poll from start to end, exclude other threads. */
static void threads_take_turns(void)
{
    struct ibv_qp_cap cap = depth(8);
    struct ibv_qp_ex *qp = extended_loopback(&cap);
    pthread_t other;
    CHECK(pthread_create(&other, NULL, batch_and_poll, qp) == 0);
    batch_and_poll(qp);
    CHECK(pthread_join(other, NULL) == 0);
}

static void reregistration(void)
{
    static char elsewhere[8] = "moved";
    struct ibv_qp_cap cap = depth(4);
    struct connection c = loopback(&cap, NULL);
    struct ibv_mr *moving = register_memory(pd, memory, 8);
    CHECK(ibv_rereg_mr(moving, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, NULL, 8, 0) == IBV_REREG_MR_ERR_INPUT);
    CHECK(ibv_rereg_mr(moving, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, (void *)8, 8, 0) == IBV_REREG_MR_ERR_CMD);
    CHECK(ibv_rereg_mr(moving, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, elsewhere, 8, 0) == 0);
    c.peer.address = (uintptr_t)moving->addr, c.peer.rkey = moving->rkey;
    post_send(&c, IBV_WR_RDMA_READ, 0, memory, 8, 0);
    wait_for_completion(&c);
    CHECK(strcmp(memory, "moved") == 0);
}

static bool takes_send_ops(enum ibv_qp_type type, uint64_t ops)
{
    struct ibv_cq *plain = ibv_create_cq(pd->context, 8, NULL, NULL, 0);
    return ibv_create_qp_ex(pd->context, &(struct ibv_qp_init_attr_ex){
        .qp_type = type, .send_cq = plain, .recv_cq = plain, .cap = depth(4), .pd = pd,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, .send_ops_flags = ops,
    });
}

static void creation(void)
{
    CHECK(takes_send_ops(IBV_QPT_UD, IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM));
    CHECK(!takes_send_ops(IBV_QPT_UD, IBV_QP_EX_WITH_RDMA_WRITE) && errno == EOPNOTSUPP);
    CHECK(takes_send_ops(IBV_QPT_UC, IBV_QP_EX_WITH_RDMA_WRITE));
    CHECK(!takes_send_ops(IBV_QPT_UC, IBV_QP_EX_WITH_RDMA_READ) && errno == EOPNOTSUPP);

    /* The header hands a basic SRQ to the device if the mask has a field that only others use. */
    struct ibv_srq_init_attr_ex init = {
        .srq_context = memory, .attr = { 4, 1 }, .pd = pd, .srq_type = IBV_SRQT_BASIC,
        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ,
    };
    struct ibv_srq *srq = ibv_create_srq_ex(pd->context, &init);
    CHECK(srq && srq->pd == pd && srq->srq_context == memory && ibv_destroy_srq(srq) == 0);
    init.srq_type = IBV_SRQT_TM;
    CHECK(!ibv_create_srq_ex(pd->context, &init) && errno == EOPNOTSUPP);
}

static void queries(void)
{
    /* Only newer headers name these. */
    enum { RETURN_CAPS = 1, DEVICE_ONLY = 2, WHOLE_MESSAGE = 1, ALIGNED_128_BYTES = 2 };
    struct ibv_qp_cap cap = depth(4);
    struct ibv_qp *qp = loopback(&cap, NULL).qp;
    CHECK(ibv_query_qp_data_in_order(qp, IBV_WR_SEND, 0) == 1 && ibv_query_qp_data_in_order(qp, IBV_WR_SEND, DEVICE_ONLY) == 1);
    CHECK(ibv_query_qp_data_in_order(qp, IBV_WR_SEND, RETURN_CAPS) == (WHOLE_MESSAGE | ALIGNED_128_BYTES));
    CHECK(ibv_query_qp_data_in_order(qp, IBV_WR_SEND, 4) == 0);

    CHECK(ibv_get_pkey_index(pd->context, NIC_PORT, 0xffff) == 0);
    CHECK(ibv_get_pkey_index(pd->context, NIC_PORT, 0x1234) == -1 && errno == ENOENT);
    struct ibv_device_attr device;
    CHECK(ibv_query_device(pd->context, &device) == 0 && device.device_cap_flags & IBV_DEVICE_PORT_ACTIVE_EVENT);
}

static struct ibv_wc datagram(struct connection *from, struct connection *to, struct ibv_ah *ah, uint32_t qpn)
{
    post_recv(to, 0, memory, 64);
    struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .wr.ud = { ah, qpn, 7 } };
    CHECK(ah && ibv_post_send(from->qp, &wr, &(struct ibv_send_wr *){0}) == 0);
    return wait_for_completion(to);
}

static struct connection datagram_endpoint(struct ibv_pd *on)
{
    struct connection c = { .mr = register_memory(on, memory, 64), .cq = ibv_create_cq(on->context, 8, NULL, NULL, 0) };
    c.qp = ibv_create_qp(on, &(struct ibv_qp_init_attr){ .qp_type = IBV_QPT_UD, .send_cq = c.cq, .recv_cq = c.cq, .cap = depth(4) });
    struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = NIC_PORT, .qkey = 7 };
    CHECK(ibv_modify_qp(c.qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY) == 0);
    CHECK(ibv_modify_qp(c.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR }, IBV_QP_STATE) == 0);
    CHECK(ibv_modify_qp(c.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS }, IBV_QP_STATE | IBV_QP_SQ_PSN) == 0);
    return c;
}

/* UD-2: the routing header leads back to the sender, for each kind of GID. */
static void reply_to_sender(void)
{
    struct connection a = datagram_endpoint(pd), b = datagram_endpoint(open_nic(1));
    struct ibv_port_attr port;
    CHECK(ibv_query_port(b.qp->context, NIC_PORT, &port) == 0);
    for (int index = 0; index < (port.lid ? 1 : 2); index++) {
        struct ibv_ah_attr attr = { .is_global = 1, .port_num = NIC_PORT, .dlid = port.lid, .grh = { .sgid_index = index, .hop_limit = 9 } };
        CHECK(ibv_query_gid(b.qp->context, NIC_PORT, index, &attr.grh.dgid) == 0);
        struct ibv_wc wc = datagram(&a, &b, ibv_create_ah(pd, &attr), b.qp->qp_num);
        struct ibv_ah *back = ibv_create_ah_from_wc(b.qp->pd, &wc, (struct ibv_grh *)memory, NIC_PORT);
        CHECK(datagram(&b, &a, back, wc.src_qp).src_qp == b.qp->qp_num);
    }
}

static void vendor_libraries(void)
{
    CHECK(!mlx5dv_is_supported(pd->context->device));
    CHECK(mlx5dv_query_device(pd->context, &(struct mlx5dv_context){0}) == EOPNOTSUPP);
    CHECK(!mlx5dv_open_device(pd->context->device, &(struct mlx5dv_context_attr){0}));
    CHECK(efadv_query_device(pd->context, &(struct efadv_device_attr){0}, sizeof(struct efadv_device_attr)) == EOPNOTSUPP);
}

/* Exits with 1 if each fails as it should, so that the report names them. */
static void lacking_features(void)
{
    struct ibv_context *context = pd->context;
    exit(!ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){ .length = 64 }) && errno == EOPNOTSUPP &&
         !ibv_open_xrcd(context, &(struct ibv_xrcd_init_attr){0}) && errno == EOPNOTSUPP &&
         !ibv_reg_dmabuf_mr(pd, 0, 8, 0, 0, 0) && errno == EOPNOTSUPP &&
         !ibv_reg_mr(pd, NULL, SIZE_MAX, IBV_ACCESS_ON_DEMAND) && errno == EOPNOTSUPP &&
         !ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .qp_type = IBV_QPT_RAW_PACKET }) && errno == EOPNOTSUPP &&
         /* A failure that followed at once would have no verdict. */
         usleep(1) == 0);
}

MAIN(CASE(batches), CASE(threads_take_turns), CASE(reregistration), CASE(reply_to_sender), CASE(vendor_libraries),
     CASE(creation), CASE(queries), CASE(lacking_features))
