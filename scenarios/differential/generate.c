/* Turns a seed into a plan. No expression draws twice, as C leaves the order of the draws open. */
#include "hazards.h"

#define PICK(choices) (choices)[below(sizeof(choices) / sizeof *(choices))]

struct window {
    bool bound;
    struct piece range;
    /* In this round. */
    bool changed, used, read;
};

/* What a send queue has done in this round. */
struct queue { bool used, unretired, unplaced; };

static uint64_t random_state;
static struct plan *plan;
static struct round *current;
static struct accesses accesses;
static struct queue queues[MAX_PAIRS][SIDES];
static struct window windows[MAX_PAIRS][SIDES];
/* The one pair that may send to a side's SRQ in this round: among several, SRQ-1 fixes no order. */
static int srq_feeder[SIDES];

static uint32_t below(uint32_t limit)
{
    return next_random(&random_state) % limit;
}

static bool one_in(uint32_t odds)
{
    return below(odds) == 0;
}

static uint32_t smaller(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static uint32_t draw_length(const struct pair_plan *pair)
{
    uint32_t mtu = 128u << pair->mtu, packets = 1 + below(3), kind = below(20);
    uint32_t length = kind < 2    ? 0
                      : kind < 7  ? 1 + below(16)
                      : kind < 10 ? 1 + below(MAX_INLINE + 8)
                      : kind < 16 ? packets * mtu - 2 + below(5)
                      : kind < 19 ? below(4 * mtu)
                                  : below(40000);
    return pair->type == IBV_QPT_UD ? smaller(length, mtu) : length;
}

static enum view draw_view(void)
{
    static const enum view views[] = {PLAIN, PLAIN, PLAIN, RELAXED, IOVA, IOVA};
    enum view view = PICK(views);
    return view == IOVA && !plan->extended ? PLAIN : view;
}

/* Often overlaps what the same queue has touched, which is what makes dependencies. */
static struct piece draw_piece(const struct request *request, int owner, uint32_t length)
{
    struct piece piece = {.length = length, .view = draw_view()};
    piece.offset = below(MEMORY);
    if (one_in(16))
        piece.offset = one_in(2) ? 0 : MEMORY;
    for (int i = accesses.count - 1; i >= 0; i--) {
        const struct access *near = &accesses.at[i];
        if (near->pair != request->pair || near->sender != request->side || near->owner != owner ||
            near->use == RECEIVE || !one_in(3))
            continue;
        piece.offset = near->piece.offset + (one_in(2) ? 0 : below(near->piece.length));
        if (one_in(3))
            piece.offset -= smaller(piece.offset, below(length + 1));
        break;
    }
    piece.offset = smaller(piece.offset, MEMORY - length);
    return piece;
}

static struct pieces draw_pieces(const struct request *request, int owner, uint32_t length)
{
    struct pieces list = {.count = one_in(2) ? 1 : 1 + below(MAX_PIECES)};
    if (length == 0 && one_in(2))
        list.count = 0;
    for (int i = 0; i < list.count; i++) {
        uint32_t part = i == list.count - 1 ? length : one_in(8) ? 0 : below(length + 1);
        list.at[i] = draw_piece(request, owner, part);
        length -= part;
    }
    return list;
}

static void draw_remote(struct request *request)
{
    const struct window *window = &windows[request->pair][!request->side];
    request->remote = draw_piece(request, !request->side, request->length);
    if (window->bound && !window->changed && request->length <= window->range.length && one_in(2)) {
        uint32_t last = window->range.offset + window->range.length - request->length;
        request->remote.view = WINDOW;
        if (request->remote.offset < window->range.offset || request->remote.offset > last)
            request->remote.offset = last - (one_in(4) ? 0 : below(last - window->range.offset + 1));
    }
    if (is_atomic(request->opcode))
        request->remote.offset &= ~7u;
}

static void draw_transfer(struct request *request)
{
    const struct pair_plan *pair = &plan->pairs[request->pair];
    if (is_atomic(request->opcode)) {
        request->length = 8;
        request->local = (struct pieces){1, {draw_piece(request, request->side, 8)}};
        request->compares_with_memory = !one_in(3);
    } else {
        request->length = draw_length(pair);
        request->local = draw_pieces(request, request->side, request->length);
    }
    if (!has_result(request->opcode) && request->length <= MAX_INLINE && one_in(3))
        request->flags |= IBV_SEND_INLINE;
    if (is_send(request->opcode)) {
        uint32_t room = request->length + (pair->type == IBV_QPT_UD ? GRH_BYTES : 0);
        request->receive = draw_pieces(request, !request->side, room + (one_in(2) ? 0 : below(300)));
    } else {
        draw_remote(request);
        if (takes_receive(request->opcode))
            request->receive = draw_pieces(request, !request->side, one_in(2) ? 0 : below(300));
    }
    if (takes_receive(request->opcode) && one_in(4))
        request->flags |= IBV_SEND_SOLICITED;
}

/* MW-2 to MW-4: a window changes once in a round, and never while the peer may be using it. */
static bool change_own_window(struct request *request)
{
    struct window *window = &windows[request->pair][request->side];
    bool type_2 = plan->pairs[request->pair].ends[request->side].window_type == 2;
    if (window->changed || window->used)
        return false;
    window->changed = true;
    if (type_2 && window->bound) {
        request->opcode = IBV_WR_LOCAL_INV;
        window->bound = false;
        return true;
    }
    /* The start is aligned, so that aligning an atomic keeps it inside. */
    window->range = (struct piece){.length = 8 + below(MEMORY / 4)};
    window->range.offset = below(MEMORY - window->range.length) & ~7u;
    window->bound = true;
    request->remote = window->range;
    return true;
}

static bool complete_request(struct request *request)
{
    const struct pair_plan *pair = &plan->pairs[request->pair];
    struct window *peers = &windows[request->pair][!request->side];
    bool invalidates = request->opcode == IBV_WR_SEND_WITH_INV;
    if (request->opcode == IBV_WR_BIND_MW)
        return plan->extended && change_own_window(request);
    if (invalidates && (pair->ends[!request->side].window_type != 2 || !peers->bound || peers->changed))
        return false;
    draw_transfer(request);
    if (!admit(&accesses, request, &pair->ends[request->side]))
        return false;
    if (request->remote.view == WINDOW) {
        peers->used = true;
        peers->read |= has_result(request->opcode);
    }
    if (invalidates) {
        peers->bound = false;
        peers->changed = true;
        if (peers->read) /* ORD-7 */
            request->flags |= IBV_SEND_FENCE;
    }
    return true;
}

static enum ibv_wr_opcode draw_opcode(enum ibv_qp_type type)
{
    static const enum ibv_wr_opcode ud[] = {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM};
    static const enum ibv_wr_opcode uc[] = {
        IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE,
        IBV_WR_RDMA_WRITE_WITH_IMM,
    };
    static const enum ibv_wr_opcode rc[] = {
        IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_SEND_WITH_INV, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE,
        IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ, IBV_WR_RDMA_READ, IBV_WR_RDMA_READ,
        IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_BIND_MW,
    };
    return type == IBV_QPT_UD ? PICK(ud) : type == IBV_QPT_UC ? PICK(uc) : PICK(rc);
}

/* A type 1 bind is a call of its own. */
static bool fits_a_list(const struct request *request)
{
    return request->opcode != IBV_WR_BIND_MW ||
           plan->pairs[request->pair].ends[request->side].window_type == 2;
}

static void push(struct request request)
{
    const struct end_plan *end = &plan->pairs[request.pair].ends[request.side];
    const struct request *last = current->count ? &current->requests[current->count - 1] : NULL;
    request.chained = last && last->pair == request.pair && last->side == request.side &&
                      fits_a_list(last) && fits_a_list(&request) && !one_in(3);
    request.by_wr_api = request.chained ? last->by_wr_api
                                        : end->has_wr_api && fits_a_list(&request) && !one_in(4);
    current->requests[current->count++] = request;

    struct queue *queue = &queues[request.pair][request.side];
    queue->used = true;
    queue->unretired = !end->signals_all && !(request.flags & IBV_SEND_SIGNALED);
    if (takes_receive(request.opcode))
        queue->unplaced = false;
    else if (is_write(request.opcode) || is_atomic(request.opcode))
        queue->unplaced = true;
}

static void add_request(int pair, int side)
{
    enum ibv_qp_type type = plan->pairs[pair].type;
    for (int attempt = 0; attempt < 20; attempt++) {
        struct request request = {.pair = pair, .side = side, .opcode = draw_opcode(type)};
        request.operand = next_random(&random_state);
        if (type == IBV_QPT_UD || one_in(2))
            request.flags |= IBV_SEND_SIGNALED;
        if (type == IBV_QPT_RC && one_in(16))
            request.flags |= IBV_SEND_FENCE;
        if (complete_request(&request)) {
            push(request);
            return;
        }
    }
}

static void add_burst(int limit)
{
    int pair = below(plan->pair_count), side = below(SIDES);
    if (plan->pairs[pair].ends[!side].uses_srq) {
        if (srq_feeder[!side] >= 0 && srq_feeder[!side] != pair)
            return;
        srq_feeder[!side] = pair;
    }
    if (plan->pairs[pair].type != IBV_QPT_UD) {
        for (int left = 1 + below(8); left > 0 && current->count < limit; left--)
            add_request(pair, side);
    } else if (!queues[pair][side].used) {
        /* UD-1: two datagrams could swap. */
        add_request(pair, side);
    }
}

static void draw_round(void)
{
    accesses.count = 0;
    memset(queues, 0, sizeof queues);
    for (int side = 0; side < SIDES; side++) {
        srq_feeder[side] = -1;
        current->cpu_stores[side].length = below(MEMORY / 8);
        current->cpu_stores[side].offset = below(MEMORY - current->cpu_stores[side].length);
        for (int pair = 0; pair < plan->pair_count; pair++) {
            struct window *window = &windows[pair][side];
            window->changed = window->used = window->read = false;
        }
    }
    current->late_receives = one_in(5);
    current->poll_batch = 1 + below(16);

    int limit = MAX_REQUESTS - MAX_PAIRS * SIDES;
    for (int bursts = 1 + below(10); bursts > 0 && current->count < limit; bursts--)
        add_burst(limit);

    /* An empty SEND retires the queue (CAP-4), and its receive proves the WRITEs placed (VIS-4). */
    for (int pair = 0; pair < plan->pair_count; pair++)
        for (int side = 0; side < SIDES; side++)
            if (queues[pair][side].unretired || queues[pair][side].unplaced)
                push((struct request){
                    .pair = pair, .side = side, .opcode = IBV_WR_SEND, .flags = IBV_SEND_SIGNALED});
}

static void draw_end(struct end_plan *end)
{
    static const uint32_t psn_edges[] = {1 << 24, 1 << 24, 1 << 23};
    static const int depths[] = {1, 2, 3, 4, 16};
    end->first_psn = below(1 << 24);
    if (one_in(2)) {
        end->first_psn = PICK(psn_edges) - 1;
        end->first_psn -= below(40);
    }
    end->reads_in_flight = PICK(depths);
    end->send_cq = below(CQS);
    end->receive_cq = below(CQS);
    end->window_type = one_in(3) ? 1 : 2;
    end->signals_all = one_in(5);
    end->uses_srq = one_in(4);
    end->has_wr_api = plan->extended && one_in(2);
}

void generate(struct plan *into, uint64_t seed)
{
    static const enum ibv_qp_type types[] = {IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD};
    plan = memset(into, 0, sizeof *into);
    memset(windows, 0, sizeof windows);
    random_state = scramble(seed);
    plan->seed = seed;
    plan->extended = seed >= FIRST_EXTENDED_SEED;
    for (int side = 0; side < SIDES; side++) {
        plan->iova[side] = one_in(3) ? 0 : (uint64_t)below(1u << 31) << 16;
        for (int cq = 0; cq < CQS; cq++)
            plan->extended_cq[side][cq] = plan->extended && one_in(2);
    }
    plan->pair_count = 1 + below(MAX_PAIRS);
    for (int i = 0; i < plan->pair_count; i++) {
        struct pair_plan *pair = &plan->pairs[i];
        /* The first is connected, as datagrams alone would make a very short program. */
        do
            pair->type = PICK(types);
        while (i == 0 && pair->type == IBV_QPT_UD);
        pair->mtu = IBV_MTU_256 + below(5);
        for (int side = 0; side < SIDES; side++)
            draw_end(&pair->ends[side]);
    }
    plan->round_count = 2 + below(MAX_ROUNDS - 1);
    for (current = plan->rounds; current < plan->rounds + plan->round_count; current++)
        draw_round();
}
