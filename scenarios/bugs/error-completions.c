/*
 * At shutdown a server drains its QP, and trusts the flushed completions' fields (ERR-18).
 *
 * By default it tells receives from sends by `opcode`, and with -DBYTE_LEN it copies `byte_len`
 * bytes out. The fix: look at `status` first, and keep a request's kind in its `wr_id`.
 */
#include <string.h>

#include "common.h"

enum { SLOTS = 8, MESSAGES = 3, SIZE = 256, RECEIVE = 1 << 16 };

static char slots[SLOTS][SIZE], inbox[SIZE];

/* Returns whether a receive has come back. */
static bool handle(const struct ibv_wc *wc)
{
#ifdef BYTE_LEN
    if (wc->status == IBV_WC_SUCCESS || !FIXED) {
        CHECK(wc->byte_len <= sizeof inbox);
        memcpy(inbox, slots[wc->wr_id % RECEIVE], wc->byte_len);
    }
    return true;
#else
    (void)inbox;
    return FIXED ? wc->wr_id & RECEIVE : wc->opcode & IBV_WC_RECV;
#endif
}

static void server(struct connection *c, int tcp)
{
    for (int i = 0; i < SLOTS; i++)
        post_recv(c, RECEIVE | i, slots[i], SIZE);
    tcp_wait(tcp);
    CHECK(ibv_modify_qp(c->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE) == 0);
    for (int posted = SLOTS; posted > 0;) {
        struct ibv_wc wc;
        if (ibv_poll_cq(c->cq, 1, &wc) == 1)
            posted -= handle(&wc);
    }
}

int main(int argc, char **argv)
{
    int tcp = tcp_open(argv[1]);
    struct connection c = connect_to_peer(tcp, register_memory(open_nic(0), slots, sizeof slots), 1, SLOTS);

    if (argc > 1) {
        for (int i = 0; i < MESSAGES; i++)
            transfer(&c, IBV_WR_SEND, slots[0], SIZE, 0);
        tcp_notify(tcp);
    } else {
        server(&c, tcp);
    }

    close_together(tcp, &c);
    return 0;
}
