/* Lists a plan, for --verbose. */
#include <inttypes.h>
#include <stdio.h>

#include "plan.h"

static const char *when(bool condition, const char *word)
{
    return condition ? word : "";
}

void print_setup(const struct plan *plan)
{
    static const char *const types[] = {[IBV_QPT_RC] = "RC", [IBV_QPT_UC] = "UC", [IBV_QPT_UD] = "UD"};
    printf("program %" PRIu64 "\n", plan->seed);
    for (int i = 0; i < plan->pair_count; i++) {
        const struct pair_plan *pair = &plan->pairs[i];
        for (int side = 0; side < SIDES; side++) {
            const struct end_plan *end = &pair->ends[side];
            printf("qp %d%c: %s mtu %d psn %#x reads %d window-type %d cqs %d%s,%d%s%s%s\n", i, 'a' + side,
                   types[pair->type], 128 << pair->mtu, end->first_psn, end->reads_in_flight,
                   end->window_type, end->send_cq, when(plan->extended_cq[side][end->send_cq], "x"),
                   end->receive_cq, when(plan->extended_cq[side][end->receive_cq], "x"),
                   when(end->signals_all, " signals-all"), when(end->uses_srq, " srq"));
        }
    }
}

static void print_pieces(const char *role, const struct piece *pieces, int count)
{
    static const char *const views[] = {
        [PLAIN] = "", [RELAXED] = "/relaxed", [IOVA] = "/iova", [WINDOW] = "/window",
    };
    for (int i = 0; i < count; i++)
        printf("%s%u+%u%s", i ? "," : role, pieces[i].offset, pieces[i].length, views[pieces[i].view]);
}

void print_round(const struct round *round, int number)
{
    static const char *const opcodes[] = {
        [IBV_WR_RDMA_WRITE] = "WRITE",
        [IBV_WR_RDMA_WRITE_WITH_IMM] = "WRITE_WITH_IMM",
        [IBV_WR_SEND] = "SEND",
        [IBV_WR_SEND_WITH_IMM] = "SEND_WITH_IMM",
        [IBV_WR_SEND_WITH_INV] = "SEND_WITH_INV",
        [IBV_WR_RDMA_READ] = "READ",
        [IBV_WR_ATOMIC_CMP_AND_SWP] = "CMP_AND_SWP",
        [IBV_WR_ATOMIC_FETCH_AND_ADD] = "FETCH_AND_ADD",
        [IBV_WR_LOCAL_INV] = "LOCAL_INV",
        [IBV_WR_BIND_MW] = "BIND_MW",
    };
    printf("round %d%s\n", number, when(round->late_receives, " late-receives"));
    for (int i = 0; i < round->count; i++) {
        const struct request *request = &round->requests[i];
        printf("  request %d on %d%c: %s %u", i, request->pair, 'a' + request->side,
               opcodes[request->opcode], request->length);
        print_pieces(" local ", request->local.at, request->local.count);
        print_pieces(" remote ", &request->remote, request->remote.length != 0);
        print_pieces(" receive ", request->receive.at, request->receive.count);
        printf("%s%s%s%s%s%s\n", when(request->flags & IBV_SEND_SIGNALED, " signaled"),
               when(request->flags & IBV_SEND_FENCE, " fence"),
               when(request->flags & IBV_SEND_INLINE, " inline"), when(request->chained, " chained"),
               when(request->by_wr_api, " wr-api"), when(request->dependencies, " dependent"));
    }
}
