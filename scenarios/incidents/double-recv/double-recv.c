/*
 * A cache client sends PUTs in batches of four, and gives each a slot for its 18-byte reply.
 *
 * Buggy: every slot gets two RECVs, eight against a requested depth of five, and nobody looks at
 * what ibv_post_recv returns. Replies take RECVs in posting order, so they land in slots 0, 0, 1, 1.
 * -DFIXED: one RECV per slot.
 *
 * Server: double-recv          Client: double-recv SERVER
 */
#include "connect.h"

enum { BATCHES = 3, BATCH = 4, DEPTH = BATCH + 1, REQUEST = 512, REPLY = 18 };

static struct {
    char request[REQUEST];
    char reply[64];
} slots[BATCH];

static void expect_reply(struct connection *c, int slot)
{
    struct ibv_sge sge = { (uintptr_t)slots[slot].reply, sizeof slots[slot].reply, c->mr->lkey };
    struct ibv_recv_wr *bad, wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 };
    ibv_post_recv(c->qp, &wr, &bad);
}

static void put_batch(struct connection *c, int batch)
{
    for (int slot = 0; slot < BATCH; slot++) {
        snprintf(slots[slot].request, REQUEST, "PUT block-%d", batch * BATCH + slot);
        expect_reply(c, slot);
#ifndef FIXED
        expect_reply(c, slot);
#endif
    }
    for (int slot = 0; slot < BATCH; slot++)
        post_send(c, IBV_WR_SEND, slot, slots[slot].request, REQUEST, 0);

    unsigned rbytes[BATCH] = {0};
    for (int completed = 0; completed < 2 * BATCH; completed++) {
        struct ibv_wc wc = wait_for_completion(c);
        if (wc.opcode == IBV_WC_RECV)
            rbytes[wc.wr_id] = wc.byte_len;
    }
    for (int slot = 0; slot < BATCH; slot++)
        if (rbytes[slot] != REPLY)
            FAIL("PUT %d failed: rbytes=[%u,%u,%u,%u]", slot, rbytes[0], rbytes[1], rbytes[2], rbytes[3]);
}

static void serve_batch(struct connection *c)
{
    for (int slot = 0; slot < BATCH; slot++)
        post_recv(c, slot, slots[slot].request, REQUEST);
    for (int completed = 0; completed < 2 * BATCH; completed++) {
        struct ibv_wc wc = wait_for_completion(c);
        if (wc.opcode != IBV_WC_RECV)
            continue;
        CHECK(strncmp(slots[wc.wr_id].request, "PUT ", 4) == 0);
        strcpy(slots[wc.wr_id].reply, "STORED");
        post_send(c, IBV_WR_SEND, wc.wr_id, slots[wc.wr_id].reply, REPLY, 0);
    }
}

int main(int argc, char **argv)
{
    struct ibv_mr *mr = register_memory(open_nic(0), slots, sizeof slots);
    int tcp = tcp_open(argc > 1 ? argv[1] : NULL);
    struct connection c = connect_to_peer(tcp, mr, DEPTH, DEPTH);
    for (int batch = 0; batch < BATCHES; batch++) {
        if (argc > 1)
            put_batch(&c, batch);
        else
            serve_batch(&c);
    }
    tcp_barrier(tcp);
    close_connection(&c);
    if (argc > 1)
        puts("all PUTs stored");
    return 0;
}
