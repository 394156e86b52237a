/* OK-2 and OK-4: programs to which an old value, a newer one or a dropped update does no harm. */
#include "pair.h"
#include <errno.h>

enum { ROUNDS = 12, WINDOW = 4 };

static struct connection c;

static volatile uint64_t *word(int row, int index) { return (uint64_t *)memory[row] + index; }

/* The server's count of handled requests is reloaded only when the window looks full. */
static void reload_credits_lazily(void)
{
    for (uint64_t sent = 0, handled = 0; sent < ROUNDS; sent++) {
        if (is_client) {
            while (sent - handled >= WINDOW)
                handled = *word(0, 0);
            tcp_notify(tcp);
            tcp_wait(tcp);
        } else {
            tcp_wait(tcp);
            *word(1, 0) = sent + 1;
            transfer(&c, IBV_WR_RDMA_WRITE, memory[1], 8, 0);
            tcp_notify(tcp);
        }
    }
}

/* Either the last word or the completion ends the wait. */
static void peek_at_a_read(int row)
{
    struct ibv_wc wc;
    int polled = 0;
    post_send(&c, IBV_WR_RDMA_READ, 0, memory[row], 64, 2 * SIZE);
    while (!polled && !*word(row, 7)) {
        usleep(5);
        polled = ibv_poll_cq(c.cq, 1, &wc);
    }
    if (!polled)
        wait_for_completion(&c);
}

/* A bucket is read, checksum and all, while the SEND behind the READ changes another of its keys. */
static void read_beside_an_update(uint64_t round)
{
    if (is_client) {
        post_send(&c, IBV_WR_RDMA_READ, 0, memory[3], 64, 3 * SIZE);
        post_send(&c, IBV_WR_SEND, 0, NULL, 0, 0);
        await_completions(&c, 2);
        while (sum(memory[3], 56) != *word(3, 7))
            transfer(&c, IBV_WR_RDMA_READ, memory[3], 64, 3 * SIZE);
    } else {
        receive_notice(&c);
        *word(3, 1) = round;
        *word(3, 7) = sum(memory[3], 56);
    }
    tcp_barrier(tcp);
}

/* A full queue skips a heartbeat, and the next takes its place. */
static void skip_heartbeats(void)
{
    for (uint64_t beat = 1; beat <= 3 * DEPTH; beat++) {
        struct ibv_sge sge = { (uintptr_t)memory[4], 8, region->lkey };
        struct ibv_send_wr *bad, wr = {
            .wr_id = beat, .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE,
            .send_flags = IBV_SEND_SIGNALED, .wr.rdma = { c.peer.address + 4 * SIZE, c.peer.rkey },
        };
        int error = ibv_post_send(c.qp, &wr, &bad);
        CHECK(error == 0 || error == ENOMEM);
        if (beat == 2 * DEPTH)
            await_completions(&c, DEPTH);
    }
}

int main(int argc, char **argv)
{
    *word(2, 7) = 1;
    c = start(argc, argv);
    for (int row = DEPTH; is_client && row < DEPTH + 4; row++)
        peek_at_a_read(row);
    for (int round = 1; round <= 4; round++)
        read_beside_an_update(round);
    reload_credits_lazily();
    if (is_client)
        skip_heartbeats();
    tcp_barrier(tcp);
}
