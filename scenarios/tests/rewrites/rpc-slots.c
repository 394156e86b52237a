/*
 * double-recv: every slot gets a RECV at start-up and another with each call, so the fourth call's
 * reply lands in a slot that nobody waits on, and the caller waits for ever. Fixed, only with each call.
 */
#include "peer.h"

enum { SLOTS = 4, SLOT = 64, CALLS = 6, REPLIES = SLOTS * SLOT, SENT = 99 };

static void call(struct peer *p, int slot)
{
    expect(p, slot, REPLIES + slot * SLOT, SLOT);
    submit(p, IBV_WR_SEND, SENT, slot * SLOT, SLOT, IBV_SEND_SIGNALED);
    for (int sent = 0, answered = 0; !sent || !answered;) {
        uint64_t id = reap_success(p).wr_id;
        sent |= id == SENT;
        answered |= id == (uint64_t)slot;
    }
}

int main(int argc, char **argv)
{
    struct ibv_mr *mr = pin(2 * REPLIES);
    int fd = argc > 1 ? dial(argv[1], 9000) : serve(9000);
    struct peer *p = join(fd, mr, 2 * CALLS, 0);

    if (argc > 1) {
        for (int slot = 0; !FIXED && slot < SLOTS; slot++)
            expect(p, slot, REPLIES + slot * SLOT, SLOT);
        for (int i = 0; i < CALLS; i++)
            call(p, i % 3);
    } else {
        for (int i = 0; i < CALLS; i++)
            expect(p, i, 0, SLOT);
        for (int i = 0; i < 2 * CALLS; i++)
            if (reap_success(p).wr_id != SENT)
                submit(p, IBV_WR_SEND, SENT, REPLIES, 18, IBV_SEND_SIGNALED);
    }
    meet(fd);
}
