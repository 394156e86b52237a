/* Creates, connects and destroys what a plan runs on. */
#include <stdlib.h>

#include "endpoint.h"

enum { SOFT_ROCE_VENDOR = 0xffffff, KERNEL_WC_WITH_INVALIDATE = 1 << 2 };

static void find_ipv4_gid(struct endpoint *self, int table_length)
{
    static const uint8_t prefix[12] = {[10] = 0xff, [11] = 0xff};
    for (self->gid_index = 0; self->gid_index < table_length; self->gid_index++) {
        REQUIRE(ibv_query_gid(self->context, PORT, self->gid_index, &self->gid) == 0);
        if (memcmp(self->gid.raw, prefix, sizeof prefix) == 0)
            return;
    }
    errx(2, "%s has no IPv4 GID", ibv_get_device_name(self->context->device));
}

void open_endpoint(struct endpoint *self, const char *name)
{
    struct ibv_device **devices, **device;
    REQUIRE(devices = ibv_get_device_list(NULL));
    for (device = devices; *device && strcmp(ibv_get_device_name(*device), name) != 0;)
        device++;
    if (!*device)
        errx(2, "there is no device %s", name);
    REQUIRE(self->context = ibv_open_device(*device));
    ibv_free_device_list(devices);

    /* Soft-RoCE passes on the kernel's bit for this flag, which is not the one in libibverbs. */
    struct ibv_device_attr about;
    TRY(ibv_query_device(self->context, &about));
    self->invalidation_flag = IBV_WC_WITH_INV;
    if (about.vendor_id == SOFT_ROCE_VENDOR)
        self->invalidation_flag = KERNEL_WC_WITH_INVALIDATE;

    struct ibv_port_attr port;
    TRY(ibv_query_port(self->context, PORT, &port));
    if (port.active_mtu != IBV_MTU_4096)
        errx(2, "%s needs an active MTU of 4096", name);
    find_ipv4_gid(self, port.gid_tbl_len);
    REQUIRE(self->memory = aligned_alloc(1 << 16, MEMORY));
}

static struct ibv_ah_attr path(const struct endpoint *from, const struct endpoint *to)
{
    return (struct ibv_ah_attr){
        .grh = {.dgid = to->gid, .sgid_index = from->gid_index, .hop_limit = 64},
        .is_global = 1,
        .port_num = PORT,
    };
}

static struct ibv_qp *create_qp(struct endpoint *self, enum ibv_qp_type type, const struct end_plan *end)
{
    struct ibv_qp_init_attr init = {
        .send_cq = self->cqs[end->send_cq],
        .recv_cq = self->cqs[end->receive_cq],
        .srq = end->uses_srq ? self->srq : NULL,
        .cap = {MAX_REQUESTS, MAX_REQUESTS, MAX_PIECES, MAX_PIECES, MAX_INLINE},
        .qp_type = type,
        .sq_sig_all = end->signals_all,
    };
    struct ibv_qp *qp;
    if (end->has_wr_api)
        IF_EXTENDED(qp = create_extended_qp(self->pd, &init));
    else
        REQUIRE(qp = ibv_create_qp(self->pd, &init));
    return qp;
}

static void create_objects(struct endpoint *self, const struct endpoint *peer, const struct plan *plan,
                           int side)
{
    REQUIRE(self->pd = ibv_alloc_pd(self->context));
    REQUIRE(self->regions[PLAIN] = ibv_reg_mr(self->pd, self->memory, MEMORY, REGION_ACCESS));
    REQUIRE(self->regions[RELAXED] =
                ibv_reg_mr(self->pd, self->memory, MEMORY, REGION_ACCESS | IBV_ACCESS_RELAXED_ORDERING));
    if (plan->extended)
        IF_EXTENDED(set_up_extended(self, plan, side));
    for (int cq = 0; cq < CQS; cq++)
        if (!plan->extended_cq[side][cq])
            REQUIRE(self->cqs[cq] = ibv_create_cq(self->context, CQ_DEPTH, NULL, NULL, 0));
    struct ibv_srq_init_attr srq = {.attr = {.max_wr = MAX_REQUESTS, .max_sge = MAX_PIECES}};
    REQUIRE(self->srq = ibv_create_srq(self->pd, &srq));
    struct ibv_ah_attr to_peer = path(self, peer);
    REQUIRE(self->to_peer = ibv_create_ah(self->pd, &to_peer));
    for (int i = 0; i < plan->pair_count; i++)
        self->qps[i] = create_qp(self, plan->pairs[i].type, &plan->pairs[i].ends[side]);
}

static void connect_qp(struct endpoint sides[SIDES], const struct plan *plan, int index, int side)
{
    const struct pair_plan *pair = &plan->pairs[index];
    struct ibv_qp_attr attr = {
        .port_num = PORT,
        .qkey = QKEY,
        .qp_access_flags = pair->type == IBV_QPT_RC ? REMOTE_ACCESS : IBV_ACCESS_REMOTE_WRITE,
        .ah_attr = path(&sides[side], &sides[!side]),
        .path_mtu = pair->mtu,
        .dest_qp_num = sides[!side].qps[index]->qp_num,
        .sq_psn = pair->ends[side].first_psn,
        .rq_psn = pair->ends[!side].first_psn,
        .max_rd_atomic = pair->ends[side].reads_in_flight,
        .max_dest_rd_atomic = pair->ends[!side].reads_in_flight,
        .min_rnr_timer = 12,
        .timeout = 18,
        .retry_cnt = 7,
        .rnr_retry = 7,
    };
    int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN,
    };
    masks[IBV_QPS_INIT] |= pair->type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
    if (pair->type != IBV_QPT_UD)
        masks[IBV_QPS_RTR] |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    if (pair->type == IBV_QPT_RC) {
        masks[IBV_QPS_RTR] |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
        masks[IBV_QPS_RTS] |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    }
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
        TRY(ibv_modify_qp(sides[side].qps[index], &attr, IBV_QP_STATE | masks[attr.qp_state]));
}

void set_up(struct endpoint sides[SIDES], const struct plan *plan)
{
    for (int side = 0; side < SIDES; side++)
        create_objects(&sides[side], &sides[!side], plan, side);
    for (int side = 0; side < SIDES; side++)
        for (int i = 0; i < plan->pair_count; i++)
            connect_qp(sides, plan, i, side);
}

void tear_down(struct endpoint sides[SIDES], const struct plan *plan)
{
    for (struct endpoint *self = sides; self < sides + SIDES; self++) {
        if (plan->extended)
            IF_EXTENDED(tear_down_extended(self, plan));
        for (int i = 0; i < plan->pair_count; i++)
            TRY(ibv_destroy_qp(self->qps[i]));
        TRY(ibv_destroy_ah(self->to_peer));
        TRY(ibv_destroy_srq(self->srq));
        for (int cq = 0; cq < CQS; cq++)
            TRY(ibv_destroy_cq(self->cqs[cq]));
        TRY(ibv_dereg_mr(self->regions[RELAXED]));
        TRY(ibv_dereg_mr(self->regions[PLAIN]));
        TRY(ibv_dealloc_pd(self->pd));
    }
}
