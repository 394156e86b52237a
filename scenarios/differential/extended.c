/* Windows, iova, ibv_wr_* and extended CQs: the calls that only rdma-core's header declares. */
#include "endpoint.h"

void set_up_extended(struct endpoint *self, const struct plan *plan, int side)
{
    self->iova = plan->iova[side];
    REQUIRE(self->regions[IOVA] = ibv_reg_mr_iova(self->pd, self->memory, MEMORY, self->iova, REGION_ACCESS));
    for (int i = 0; i < plan->pair_count; i++) {
        REQUIRE(self->windows[i] = ibv_alloc_mw(self->pd, plan->pairs[i].ends[side].window_type));
        self->window_keys[i] = self->windows[i]->rkey;
    }
    for (int i = 0; i < CQS; i++) {
        struct ibv_cq_init_attr_ex init = {
            .cqe = CQ_DEPTH,
            .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM |
                        IBV_WC_EX_WITH_SRC_QP,
        };
        if (plan->extended_cq[side][i])
            REQUIRE(self->cqs[i] = ibv_cq_ex_to_cq(ibv_create_cq_ex(self->context, &init)));
    }
}

void tear_down_extended(struct endpoint *self, const struct plan *plan)
{
    for (int i = 0; i < plan->pair_count; i++)
        TRY(ibv_dealloc_mw(self->windows[i]));
    TRY(ibv_dereg_mr(self->regions[IOVA]));
}

struct ibv_qp *create_extended_qp(struct ibv_pd *pd, const struct ibv_qp_init_attr *classic)
{
    struct ibv_qp_init_attr_ex init = {
        .send_cq = classic->send_cq,
        .recv_cq = classic->recv_cq,
        .srq = classic->srq,
        .cap = classic->cap,
        .qp_type = classic->qp_type,
        .sq_sig_all = classic->sq_sig_all,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = pd,
        .send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
    };
    if (init.qp_type != IBV_QPT_UD)
        init.send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    if (init.qp_type == IBV_QPT_RC)
        init.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
                               IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_BIND_MW |
                               IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV;
    struct ibv_qp *qp;
    REQUIRE(qp = ibv_create_qp_ex(pd->context, &init));
    return qp;
}

void describe_bind(struct endpoint *self, const struct request *request, struct ibv_send_wr *wr)
{
    uint32_t *key = &self->window_keys[request->pair];
    wr->bind_mw.mw = self->windows[request->pair];
    /* Soft-RoCE finds a window by its current key, which for type 2 only the caller knows. */
    wr->bind_mw.mw->rkey = *key;
    wr->bind_mw.rkey = *key = ibv_inc_rkey(*key);
    wr->bind_mw.bind_info = (struct ibv_mw_bind_info){
        .mr = self->regions[PLAIN],
        .addr = (uintptr_t)self->memory + request->remote.offset,
        .length = request->remote.length,
        .mw_access_flags = REMOTE_ACCESS,
    };
}

void bind_type_1(struct endpoint *self, int pair, const struct ibv_send_wr *wr)
{
    struct ibv_mw_bind bind = {wr->wr_id, wr->send_flags, wr->bind_mw.bind_info};
    TRY(ibv_bind_mw(self->qps[pair], self->windows[pair], &bind));
    self->window_keys[pair] = self->windows[pair]->rkey;
}

static void build_operation(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
    switch (wr->opcode) {
    case IBV_WR_SEND:
        ibv_wr_send(qp);
        break;
    case IBV_WR_SEND_WITH_IMM:
        ibv_wr_send_imm(qp, wr->imm_data);
        break;
    case IBV_WR_SEND_WITH_INV:
        ibv_wr_send_inv(qp, wr->invalidate_rkey);
        break;
    case IBV_WR_RDMA_WRITE:
        ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
        break;
    case IBV_WR_RDMA_WRITE_WITH_IMM:
        ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
        break;
    case IBV_WR_RDMA_READ:
        ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
        break;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
        ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, wr->wr.atomic.compare_add,
                              wr->wr.atomic.swap);
        break;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, wr->wr.atomic.compare_add);
        break;
    case IBV_WR_BIND_MW:
        ibv_wr_bind_mw(qp, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
        break;
    case IBV_WR_LOCAL_INV:
        ibv_wr_local_inv(qp, wr->invalidate_rkey);
        break;
    default:
        errx(1, "no plan has opcode %d", wr->opcode);
    }
}

static void build_data(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
    struct ibv_data_buf buffers[MAX_PIECES];
    for (int i = 0; i < wr->num_sge; i++)
        buffers[i] = (struct ibv_data_buf){(void *)(uintptr_t)wr->sg_list[i].addr, wr->sg_list[i].length};
    if (wr->send_flags & IBV_SEND_INLINE && wr->num_sge == 1)
        ibv_wr_set_inline_data(qp, buffers[0].addr, buffers[0].length);
    else if (wr->send_flags & IBV_SEND_INLINE)
        ibv_wr_set_inline_data_list(qp, wr->num_sge, buffers);
    else if (wr->num_sge == 1)
        ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
    else
        ibv_wr_set_sge_list(qp, wr->num_sge, wr->sg_list);
}

void post_by_wr_api(struct ibv_qp *classic, const struct ibv_send_wr *wr)
{
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(classic);
    ibv_wr_start(qp);
    for (; wr; wr = wr->next) {
        qp->wr_id = wr->wr_id;
        qp->wr_flags = wr->send_flags;
        build_operation(qp, wr);
        if (classic->qp_type == IBV_QPT_UD)
            ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
        if (wr->opcode != IBV_WR_BIND_MW && wr->opcode != IBV_WR_LOCAL_INV)
            build_data(qp, wr);
    }
    TRY(ibv_wr_complete(qp));
}

static struct ibv_wc read_completion(struct ibv_cq_ex *cq)
{
    struct ibv_wc wc = {.wr_id = cq->wr_id, .status = cq->status};
    if (wc.status != IBV_WC_SUCCESS)
        return wc;
    wc.opcode = ibv_wc_read_opcode(cq);
    wc.qp_num = ibv_wc_read_qp_num(cq);
    wc.byte_len = ibv_wc_read_byte_len(cq);
    wc.wc_flags = ibv_wc_read_wc_flags(cq);
    wc.src_qp = ibv_wc_read_src_qp(cq);
    if (wc.wc_flags & IBV_WC_WITH_IMM)
        wc.imm_data = ibv_wc_read_imm_data(cq);
    else
        wc.invalidated_rkey = ibv_wc_read_invalidated_rkey(cq);
    return wc;
}

int poll_extended(struct ibv_cq *classic, int most, struct ibv_wc *wcs)
{
    struct ibv_cq_ex *cq = (struct ibv_cq_ex *)classic;
    int count = 0, result = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0});
    while (result == 0) {
        wcs[count++] = read_completion(cq);
        result = count < most ? ibv_next_poll(cq) : ENOENT;
    }
    if (count)
        ibv_end_poll(cq);
    TRY(result == ENOENT ? 0 : result);
    return count;
}
