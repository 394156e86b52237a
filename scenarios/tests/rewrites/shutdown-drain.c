/*
 * error-opcode: a client shuts down by moving its QP to ERR, with receives posted and a SEND that
 * the server has no buffer for. It tells the flushed requests apart by opcode, in the way that
 * TEST selects. Fixed, by a tag in the request.
 */
#include "peer.h"

enum { BY_MASK, BY_SWITCH };
#ifndef TEST
#define TEST BY_MASK
#endif

enum { RECEIVES = 3, RECV_TAG = 0x52454356, SEND_TAG = 0x53454e44 };

static int is_receive(const struct ibv_wc *wc)
{
    if (FIXED)
        return *(int *)wc->wr_id == RECV_TAG;
    if (TEST == BY_MASK)
        return wc->opcode & IBV_WC_RECV;
    switch (wc->opcode) {
    case IBV_WC_RECV: return 1;
    case IBV_WC_SEND: return 0;
    default: abort();
    }
}

static uint64_t new_request(int tag)
{
    int *request = malloc(sizeof *request);
    *request = tag;
    return (uintptr_t)request;
}

int main(int argc, char **argv)
{
    struct ibv_mr *mr = pin(4096);
    int fd = argc > 1 ? dial(argv[1], 4420) : serve(4420);
    struct peer *p = join(fd, mr, RECEIVES, 0);

    if (argc > 1) {
        for (int i = 0; i < RECEIVES; i++)
            expect(p, new_request(RECV_TAG), 64 * i, 64);
        submit(p, IBV_WR_SEND, new_request(SEND_TAG), 1024, 64, IBV_SEND_SIGNALED);
        assert(!ibv_modify_qp(p->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));

        for (int left = RECEIVES + 1; left > 0;) {
            struct ibv_wc wc[16] = {0};
            int got = reap(p, wc, 16);
            for (int i = 0; i < got; i++, left--) {
                int *request = (int *)wc[i].wr_id;
                assert(*request == (is_receive(&wc[i]) ? RECV_TAG : SEND_TAG));
                free(request);
            }
        }
        assert(!ibv_destroy_qp(p->qp) && !ibv_destroy_cq(p->cq) && !ibv_destroy_comp_channel(p->channel));
    }
    meet(fd);
}
