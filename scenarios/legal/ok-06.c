/* OK-6: reusing inline buffers, request structs and SGE arrays at once, reading a source in flight,
 * one source in many requests, and one throwaway buffer for results that nobody reads. */
#include "pair.h"

enum { INLINE = 32 };

static void reuse_at_once(struct connection *c)
{
    char unregistered[INLINE];
    struct ibv_sge sge;
    struct ibv_send_wr *bad, wr;
    for (int i = 0; i < DEPTH; i++) {
        char *bytes = i % 2 ? unregistered : memory[0];
        produce(bytes, INLINE, i);
        sge = (struct ibv_sge){ (uintptr_t)bytes, INLINE, region->lkey };
        wr = (struct ibv_send_wr){
            .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE, .sg_list = &sge, .num_sge = 1,
        };
        CHECK(ibv_post_send(c->qp, &wr, &bad) == 0);
        produce(bytes, INLINE, -1);
        produce((char *)&sge, sizeof sge, -1);
        produce((char *)&wr, sizeof wr, -1);
    }
    await_completions(c, DEPTH);
}

static void share_a_source(struct connection *c)
{
    for (int i = 0; i < DEPTH; i++) {
        post_send(c, IBV_WR_RDMA_WRITE, 0, memory[1], SIZE, (DEPTH + i) * SIZE);
        sum(memory[1], SIZE);
    }
    await_completions(c, DEPTH);
}

/* Each READ only flushes, so it does not matter that the next WRITE may pass it. */
static void throw_results_away(struct connection *c)
{
    for (int i = 0; i < DEPTH / 2; i++) {
        produce(memory[4 + i], SIZE, i);
        post_send(c, IBV_WR_RDMA_WRITE, 0, memory[4 + i], SIZE, DEPTH * SIZE);
        post_send(c, IBV_WR_RDMA_READ, 0, memory[2], SIZE, DEPTH * SIZE);
    }
    await_completions(c, DEPTH);
    for (int i = 0; i < DEPTH; i++)
        post_send(c, i % 2 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, 0, memory[2], SIZE, (DEPTH + i) * SIZE);
    await_completions(c, DEPTH);
}

int main(int argc, char **argv)
{
    meet(argc, argv);
    struct ibv_cq *cq = ibv_create_cq(region->context, DEPTH, NULL, NULL, 0);
    struct connection c = connect_with((struct ibv_qp_init_attr){
        .send_cq = cq, .recv_cq = cq, .cap = { DEPTH, DEPTH, 1, 1, INLINE },
    });
    if (is_client) {
        reuse_at_once(&c);
        share_a_source(&c);
        throw_results_away(&c);
    } else {
        for (int i = 0; i < DEPTH; i++)
            post_recv(&c, 0, memory[i], SIZE);
        for (int i = 0; i < DEPTH; i++) {
            wait_for_completion(&c);
            consume(memory[i], INLINE, i);
        }
    }
    tcp_barrier(tcp);
}
