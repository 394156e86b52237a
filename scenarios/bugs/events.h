/* What the programs that sleep on a completion channel share. */
#ifndef EVENTS_H
#define EVENTS_H

#include "common.h"

/* A connection whose CQ reports to `channel`. It is not armed yet. */
static inline struct connection connect_with_events(int tcp, struct ibv_mr *mr, struct ibv_comp_channel *channel, int depth)
{
    CHECK(channel);
    struct ibv_cq *cq = ibv_create_cq(mr->context, 2 * depth, NULL, channel, 0);
    return establish(tcp, create_connection_on(cq, mr, depth, depth));
}

static inline void arm(struct ibv_cq *cq) { CHECK(ibv_req_notify_cq(cq, 0) == 0); }

/* Gives NULL if the channel is non-blocking and empty. */
static inline struct ibv_cq *fetch_event(struct ibv_comp_channel *channel)
{
    struct ibv_cq *cq;
    return ibv_get_cq_event(channel, &cq, &(void *){0}) == 0 ? cq : NULL;
}

/* Polls up to `most` completions, and counts them. */
static inline int reap(struct ibv_cq *cq, int most)
{
    int count = 0;
    for (struct ibv_wc wc; count < most && ibv_poll_cq(cq, 1, &wc) == 1; count++)
        CHECK(wc.status == IBV_WC_SUCCESS);
    return count;
}

#endif
