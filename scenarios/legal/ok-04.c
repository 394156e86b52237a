/* OK-4: posting until ENOMEM and retrying, posting in ERR, and any number of flush completions. */
#include "pair.h"

enum { WRITES = 3 * DEPTH };

static void write_until_full(struct connection *c)
{
    struct ibv_sge sge = { (uintptr_t)memory[0], SIZE, region->lkey };
    struct ibv_send_wr *bad, wr = {
        .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED, .sg_list = &sge, .num_sge = 1,
        .wr.rdma = { c->peer.address, c->peer.rkey },
    };
    int completed = 0;
    for (int posted = 0; posted < WRITES; posted++) {
        for (int error; (error = ibv_post_send(c->qp, &wr, &bad));) {
            CHECK(error == ENOMEM);
            completed += ibv_poll_cq(c->cq, 1, &(struct ibv_wc){ 0 });
        }
    }
    await_completions(c, WRITES - completed);
}

/* Returns how many the queue took. */
static int receive_until_full(struct connection *c)
{
    int posted = 0, error;
    for (struct ibv_recv_wr *bad; !(error = ibv_post_recv(c->qp, &(struct ibv_recv_wr){ 0 }, &bad));)
        posted++;
    CHECK(error == ENOMEM);
    return posted;
}

int main(int argc, char **argv)
{
    struct connection c = start(argc, argv);
    int receives = receive_until_full(&c);
    if (is_client) {
        write_until_full(&c);
        transfer(&c, IBV_WR_SEND, NULL, 0, 0);
    } else {
        wait_for_completion(&c);
        CHECK(receive_until_full(&c) == 1);
    }
    tcp_barrier(tcp);

    move_to(&c, IBV_QPS_ERR);
    for (int i = 0; i < receives; i++)
        CHECK(next_completion(c.cq).status == IBV_WC_WR_FLUSH_ERR);
    for (int i = 0; i < DEPTH; i++) {
        post_flagged(&c, IBV_WR_SEND, 0, memory[0], SIZE, 0);
        post_recv(&c, 0, memory[1], SIZE);
    }
    for (int i = 0; i < 2 * DEPTH; i++)
        CHECK(next_completion(c.cq).status == IBV_WC_WR_FLUSH_ERR);
    close_connection(&c);
}
