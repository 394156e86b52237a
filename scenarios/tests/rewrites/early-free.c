/*
 * error-opcode, the other reading: shutdown gives the requests back to malloc and then drains the
 * CQ, calling each one's callback. Fixed, it drains first.
 */
#include "peer.h"

enum { RECEIVES = 4 };

struct request {
    void (*done)(struct request *);
    int *pending;
};

static void count_down(struct request *request) { --*request->pending; }

static void drain(struct peer *p, int *pending)
{
    while (*pending) {
        struct ibv_wc wc;
        reap(p, &wc, 1);
        struct request *request = (struct request *)wc.wr_id;
        request->done(request);
    }
}

int main(int argc, char **argv)
{
    struct ibv_mr *mr = pin(4096);
    int fd = argc > 1 ? dial(argv[1], 4420) : serve(4420);
    struct peer *p = join(fd, mr, RECEIVES, 0);

    if (argc == 1) {
        struct request *requests[RECEIVES];
        int pending = RECEIVES;
        for (int i = 0; i < RECEIVES; i++) {
            requests[i] = malloc(sizeof **requests);
            *requests[i] = (struct request){ count_down, &pending };
            expect(p, (uintptr_t)requests[i], 64 * i, 64);
        }
        assert(!ibv_modify_qp(p->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));
        if (FIXED)
            drain(p, &pending);
        for (int i = 0; i < RECEIVES; i++)
            free(requests[i]);
        drain(p, &pending);
    }
    meet(fd);
}
