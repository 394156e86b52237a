#include "hazards.h"

enum order { INDEPENDENT, ORDERED, NEEDS_FENCE, RACE };

static bool overlap(const struct access *a, const struct access *b)
{
    return a->owner == b->owner && a->piece.offset < b->piece.offset + b->piece.length &&
           b->piece.offset < a->piece.offset + a->piece.length;
}

static bool only_reads(enum use use)
{
    return use == SOURCE || use == REMOTE_READ;
}

static enum order order(const struct access *earlier, const struct access *later, bool signals_all)
{
    if (!overlap(earlier, later) || (only_reads(earlier->use) && only_reads(later->use)))
        return INDEPENDENT;
    /* XQP-1, BUF-4 */
    if (earlier->pair != later->pair || earlier->sender != later->sender || later->use == RECEIVE)
        return RACE;
    bool relaxed = earlier->piece.view == RELAXED || later->piece.view == RELAXED;
    switch (earlier->use) {
    case REMOTE_WRITE: /* VIS-6, VIS-7, ORD-10 */
        return later->use == REMOTE_WRITE && relaxed ? RACE : ORDERED;
    case REMOTE_ATOMIC: /* ORD-9 */
        return ORDERED;
    case REMOTE_READ: /* ORD-7 */
        return NEEDS_FENCE;
    case READ_RESULT:
    case ATOMIC_RESULT:
        if (signals_all) /* BUF-5 */
            return RACE;
        if (later->use == SOURCE) /* ORD-8 */
            return NEEDS_FENCE;
        /* ORD-10 */
        return earlier->use == READ_RESULT && later->use == READ_RESULT && !relaxed ? ORDERED : RACE;
    default: /* BUF-1, BUF-4 */
        return RACE;
    }
}

static void append(struct accesses *all, const struct request *request, enum use use, struct piece piece)
{
    bool local = use == SOURCE || use == READ_RESULT || use == ATOMIC_RESULT;
    int owner = local ? request->side : !request->side;
    if (piece.length)
        all->at[all->count++] = (struct access){request->pair, request->side, owner, use, piece};
}

static void append_request(struct accesses *all, const struct request *request)
{
    bool atomic = is_atomic(request->opcode), read = request->opcode == IBV_WR_RDMA_READ;
    /* BUF-3: inline data comes from outside the registered memory. */
    for (int i = 0; i < request->local.count && !(request->flags & IBV_SEND_INLINE); i++)
        append(all, request, atomic ? ATOMIC_RESULT : read ? READ_RESULT : SOURCE, request->local.at[i]);
    for (int i = 0; i < request->receive.count; i++)
        append(all, request, RECEIVE, request->receive.at[i]);
    if (atomic || read || is_write(request->opcode))
        append(all, request, atomic ? REMOTE_ATOMIC : read ? REMOTE_READ : REMOTE_WRITE, request->remote);
}

bool admit(struct accesses *all, struct request *request, const struct end_plan *sender)
{
    int first = all->count;
    append_request(all, request);
    for (int later = first; later < all->count; later++) {
        for (int earlier = 0; earlier < later; earlier++) {
            enum order found = order(&all->at[earlier], &all->at[later], sender->signals_all);
            if (found == INDEPENDENT)
                continue;
            /* MSG-6: nothing orders the pieces of one request. */
            if (found == RACE || earlier >= first) {
                all->count = first;
                return false;
            }
            request->dependencies++;
            if (found == NEEDS_FENCE)
                request->flags |= IBV_SEND_FENCE;
        }
    }
    return true;
}
