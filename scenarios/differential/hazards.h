/* Keeps a round free of races under every profile, so that it has exactly one outcome. */
#ifndef HAZARDS_H
#define HAZARDS_H

#include "plan.h"

enum use { SOURCE, READ_RESULT, ATOMIC_RESULT, RECEIVE, REMOTE_WRITE, REMOTE_READ, REMOTE_ATOMIC };

struct access {
    /* The send queue that causes it, and the side whose memory it touches. */
    int pair, sender, owner;
    enum use use;
    struct piece piece;
};

struct accesses {
    int count;
    struct access at[MAX_REQUESTS * (2 * MAX_PIECES + 1)];
};

/* Adds the request's accesses, and fences it if it needs that. False if it would still race. */
bool admit(struct accesses *, struct request *, const struct end_plan *sender);

#endif
