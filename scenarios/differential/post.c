/* Turns a round's requests into work requests, and posts them. */
#include "endpoint.h"

enum { NO_KEY = 0xbad0bad };

struct send {
    struct ibv_send_wr wr;
    struct ibv_sge sges[MAX_PIECES];
    uint8_t inline_data[MAX_INLINE];
};

void fill(uint8_t *bytes, size_t length, uint64_t seed)
{
    uint64_t word;
    for (; length >= sizeof word; bytes += sizeof word, length -= sizeof word) {
        word = next_random(&seed);
        memcpy(bytes, &word, sizeof word);
    }
    word = next_random(&seed);
    memcpy(bytes, &word, length);
}

static uint64_t address(const struct endpoint *owner, struct piece piece)
{
    return (piece.view == IOVA ? owner->iova : (uintptr_t)owner->memory) + piece.offset;
}

static void describe_pieces(const struct endpoint *owner, const struct pieces *list, struct ibv_sge *sges)
{
    for (int i = 0; i < list->count; i++) {
        struct piece piece = list->at[i];
        sges[i] = (struct ibv_sge){address(owner, piece), piece.length, owner->regions[piece.view]->lkey};
    }
}

static void post_receive_list(struct endpoint *self, const struct round *round, int pair, int side)
{
    struct ibv_recv_wr wrs[MAX_REQUESTS], *first = NULL, **link = &first, *bad;
    struct ibv_sge sges[MAX_REQUESTS][MAX_PIECES];
    for (int i = 0; i < round->count; i++) {
        const struct request *request = &round->requests[i];
        if (request->pair != pair || request->side == side || !takes_receive(request->opcode))
            continue;
        describe_pieces(self, &request->receive, sges[i]);
        wrs[i] = (struct ibv_recv_wr){.wr_id = i, .sg_list = sges[i], .num_sge = request->receive.count};
        *link = &wrs[i];
        link = &wrs[i].next;
    }
    struct ibv_qp *qp = self->qps[pair];
    if (first)
        TRY(qp->srq ? ibv_post_srq_recv(qp->srq, first, &bad) : ibv_post_recv(qp, first, &bad));
}

void post_receives(struct endpoint sides[SIDES], const struct plan *plan, const struct round *round, bool rc)
{
    for (int pair = 0; pair < plan->pair_count; pair++)
        if (rc == (plan->pairs[pair].type == IBV_QPT_RC))
            for (int side = 0; side < SIDES; side++)
                post_receive_list(&sides[side], round, pair, side);
}

static uint32_t remote_key(const struct endpoint *peer, const struct request *request)
{
    if (request->length == 0 && request->operand % 2) /* RC-20 */
        return NO_KEY;
    enum view view = request->remote.view;
    return view == WINDOW ? peer->window_keys[request->pair] : peer->regions[view]->rkey;
}

static void describe_inline(const struct request *request, struct send *send)
{
    uint8_t *data = send->inline_data;
    fill(data, request->length, request->operand);
    for (int i = 0; i < request->local.count; i++) {
        send->sges[i] = (struct ibv_sge){(uintptr_t)data, request->local.at[i].length, NO_KEY};
        data += request->local.at[i].length;
    }
}

static void describe_atomic(const struct endpoint *peer, const struct request *request, struct ibv_send_wr *wr)
{
    wr->wr.atomic.remote_addr = address(peer, request->remote);
    wr->wr.atomic.rkey = remote_key(peer, request);
    wr->wr.atomic.compare_add = request->operand;
    wr->wr.atomic.swap = scramble(request->operand);
    if (request->compares_with_memory)
        memcpy(&wr->wr.atomic.compare_add, peer->memory + request->remote.offset, sizeof(uint64_t));
}

static void describe(struct endpoint sides[SIDES], const struct request *request, int id, struct send *send)
{
    struct endpoint *self = &sides[request->side], *peer = &sides[!request->side];
    struct ibv_send_wr *wr = &send->wr;
    *wr = (struct ibv_send_wr){
        .wr_id = id,
        .sg_list = send->sges,
        .num_sge = request->local.count,
        .opcode = request->opcode,
        .send_flags = request->flags,
        .imm_data = takes_receive(request->opcode) ? request->operand : 0,
    };
    if (request->flags & IBV_SEND_INLINE)
        describe_inline(request, send);
    else
        describe_pieces(self, &request->local, send->sges);

    if (self->qps[request->pair]->qp_type == IBV_QPT_UD) {
        wr->wr.ud.ah = self->to_peer;
        wr->wr.ud.remote_qpn = peer->qps[request->pair]->qp_num;
        wr->wr.ud.remote_qkey = QKEY;
    } else if (is_atomic(request->opcode)) {
        describe_atomic(peer, request, wr);
    } else if (is_write(request->opcode) || request->opcode == IBV_WR_RDMA_READ) {
        wr->wr.rdma.remote_addr = address(peer, request->remote);
        wr->wr.rdma.rkey = remote_key(peer, request);
    } else if (request->opcode == IBV_WR_SEND_WITH_INV) {
        wr->invalidate_rkey = peer->window_keys[request->pair];
    } else if (request->opcode == IBV_WR_LOCAL_INV) {
        wr->invalidate_rkey = self->window_keys[request->pair];
    } else if (request->opcode == IBV_WR_BIND_MW) {
        IF_EXTENDED(describe_bind(self, request, wr));
    }
}

static void post_list(struct endpoint *self, const struct plan *plan, const struct request *first,
                      struct ibv_send_wr *list)
{
    struct ibv_send_wr *bad;
    if (first->opcode == IBV_WR_BIND_MW && plan->pairs[first->pair].ends[first->side].window_type == 1)
        IF_EXTENDED(bind_type_1(self, first->pair, list));
    else if (first->by_wr_api)
        IF_EXTENDED(post_by_wr_api(self->qps[first->pair], list));
    else
        TRY(ibv_post_send(self->qps[first->pair], list, &bad));
}

void post_sends(struct endpoint sides[SIDES], const struct plan *plan, const struct round *round)
{
    static struct send sends[MAX_REQUESTS];
    /* Describing a compare reads the peer's memory, so all of it comes before the first post. */
    for (int i = 0; i < round->count; i++)
        describe(sides, &round->requests[i], i, &sends[i]);
    for (int first = 0, end; first < round->count; first = end) {
        const struct request *request = &round->requests[first];
        for (end = first + 1; end < round->count && round->requests[end].chained; end++)
            sends[end - 1].wr.next = &sends[end].wr;
        post_list(&sides[request->side], plan, request, &sends[first].wr);
        /* POST-10, BUF-3: the post has copied all of this. */
        memset(&sends[first], 0xee, (end - first) * sizeof *sends);
    }
}
