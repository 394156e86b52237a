/* The verbs objects on one side of a running plan. */
#ifndef ENDPOINT_H
#define ENDPOINT_H

#include <err.h>

#include "plan.h"

#define REQUIRE(condition) \
    ((condition) ? (void)0 : err(1, "%s:%d: %s", __FILE__, __LINE__, #condition))
/* For the calls that return an error number. */
#define TRY(call) REQUIRE((errno = (call)) == 0)

enum {
    PORT = 1,
    QKEY = 0x1234567,
    CQ_DEPTH = 2 * MAX_REQUESTS,
    REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
    REGION_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_ACCESS,
};

struct endpoint {
    /* These last for all plans. */
    struct ibv_context *context;
    union ibv_gid gid;
    int gid_index;
    unsigned invalidation_flag;
    uint8_t *memory;

    struct ibv_pd *pd;
    struct ibv_mr *regions[REGIONS];
    uint64_t iova;
    struct ibv_cq *cqs[CQS];
    struct ibv_srq *srq;
    struct ibv_ah *to_peer;
    struct ibv_qp *qps[MAX_PAIRS];
    struct ibv_mw *windows[MAX_PAIRS];
    uint32_t window_keys[MAX_PAIRS];
};

/* setup.c */
void open_endpoint(struct endpoint *, const char *device);
void set_up(struct endpoint[SIDES], const struct plan *);
void tear_down(struct endpoint[SIDES], const struct plan *);

/* post.c. A work request's id is its index in the round. */
void fill(uint8_t *bytes, size_t length, uint64_t seed);
/* Those of the RC pairs, or those of the others. */
void post_receives(struct endpoint[SIDES], const struct plan *, const struct round *, bool rc);
void post_sends(struct endpoint[SIDES], const struct plan *, const struct round *);

/* run.c */
struct answer { int requests; uint64_t completions, memory; };
struct options { bool verbose, rnr; };
struct answer run(struct endpoint[SIDES], const struct plan *, struct options);

/* extended.c, which needs rdma-core's header and is built with -DEXTENDED. */
void set_up_extended(struct endpoint *, const struct plan *, int side);
void tear_down_extended(struct endpoint *, const struct plan *);
struct ibv_qp *create_extended_qp(struct ibv_pd *, const struct ibv_qp_init_attr *);
void describe_bind(struct endpoint *, const struct request *, struct ibv_send_wr *);
void bind_type_1(struct endpoint *, int pair, const struct ibv_send_wr *);
void post_by_wr_api(struct ibv_qp *, const struct ibv_send_wr *list);
int poll_extended(struct ibv_cq *, int most, struct ibv_wc *);

#ifdef EXTENDED
#define IF_EXTENDED(call) (call)
#else
#define IF_EXTENDED(call) errx(2, "seeds from %d on need a build with -DEXTENDED", FIRST_EXTENDED_SEED)
#endif

#endif
