/* A random verbs program, as data. Changing what a seed generates voids soft-roce.txt. */
#ifndef PLAN_H
#define PLAN_H

#include <infiniband/verbs.h>
#include <stdbool.h>

enum {
    SIDES = 2,
    MEMORY = 256 * 1024,
    MAX_PAIRS = 4,
    MAX_ROUNDS = 8,
    /* In one round, over all queues. */
    MAX_REQUESTS = 64,
    MAX_PIECES = 4,
    MAX_INLINE = 128,
    GRH_BYTES = 40,
    /* Lower seeds need only the calls in sim/include. */
    FIRST_EXTENDED_SEED = 100,
};

/* The keys that reach a side's memory. Each region covers all of it. */
enum view { PLAIN, RELAXED, IOVA, REGIONS, WINDOW = REGIONS };

struct piece { uint32_t offset, length; enum view view; };
struct pieces { int count; struct piece at[MAX_PIECES]; };

/* One QP. */
struct end_plan {
    uint32_t first_psn;
    int reads_in_flight, send_cq, receive_cq, window_type;
    bool signals_all, uses_srq, has_wr_api;
};

/* Two QPs, one on each side, that talk to each other. */
struct pair_plan {
    enum ibv_qp_type type;
    enum ibv_mtu mtu;
    struct end_plan ends[SIDES];
};

struct request {
    int pair, side;
    enum ibv_wr_opcode opcode;
    unsigned flags;
    uint32_t length;
    struct pieces local;
    /* The peer's memory; for a bind, the window's range in our own. */
    struct piece remote;
    /* The receive that the peer posts for this request. */
    struct pieces receive;
    /* The immediate, addend or swap value, and the seed of inline data. */
    uint64_t operand;
    bool compares_with_memory;
    /* Posted in one call with the request before it. */
    bool chained;
    bool by_wr_api;
    /* How many accesses of earlier requests in the round it depends on. */
    int dependencies;
};

/* A round begins and ends with both NICs idle and all data placed. */
struct round {
    struct piece cpu_stores[SIDES];
    /* With --rnr, RC receives are posted after the sends. */
    bool late_receives;
    int poll_batch, count;
    struct request requests[MAX_REQUESTS];
};

enum { CQS = 3 };

struct plan {
    uint64_t seed;
    bool extended;
    uint64_t iova[SIDES];
    bool extended_cq[SIDES][CQS];
    int pair_count, round_count;
    struct pair_plan pairs[MAX_PAIRS];
    struct round rounds[MAX_ROUNDS];
};

void generate(struct plan *, uint64_t seed);
void print_setup(const struct plan *);
void print_round(const struct round *, int number);

static inline bool is_atomic(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static inline bool is_write(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static inline bool is_send(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_SEND_WITH_INV;
}

static inline bool has_result(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_RDMA_READ || is_atomic(opcode);
}

static inline bool takes_receive(enum ibv_wr_opcode opcode)
{
    return is_send(opcode) || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* SplitMix64, the source of every random number and of the digests. */
static inline uint64_t scramble(uint64_t word)
{
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
}

static inline uint64_t next_random(uint64_t *state)
{
    return scramble(*state += 0x9e3779b97f4a7c15);
}

#endif
