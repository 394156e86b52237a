/* OK-11: one CQ for many queues, smaller than they are; concurrent calls on one object; and a QP
 * that is connected to itself. */
#include "pair.h"

enum { THREADS = 3, ROUNDS = 4 };

static struct connection to_peer, to_self;

/* Each thread has at most two completions outstanding, though it may poll another's. */
static void *work(void *source)
{
    for (int round = 0; round < ROUNDS; round++) {
        post_send(&to_peer, IBV_WR_RDMA_WRITE, 0, source, SIZE, DEPTH * SIZE);
        post_send(&to_self, IBV_WR_RDMA_WRITE, 0, source, SIZE, (DEPTH + 1) * SIZE);
        CHECK(ibv_query_qp(to_peer.qp, &(struct ibv_qp_attr){ 0 }, IBV_QP_STATE, &(struct ibv_qp_init_attr){ 0 }) == 0);
        await_completions(&to_peer, 2);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    meet(argc, argv);
    struct ibv_cq *cq = ibv_create_cq(region->context, 2 * THREADS, NULL, NULL, 0);
    struct ibv_qp_init_attr attributes = { .send_cq = cq, .recv_cq = cq, .cap = { 64, 64, 1, 1, 0 } };
    to_peer = connect_with(attributes);
    to_self = create_with(attributes);
    to_self.peer = to_self.self;
    make_ready(&to_self, smaller_active_mtu(&to_self));

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, memory[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    produce(memory[0], SIZE, 'x');
    post_recv(&to_self, 0, memory[1], SIZE);
    post_send(&to_self, IBV_WR_SEND, 0, memory[0], SIZE, 0);
    await_completions(&to_self, 2);
    consume(memory[1], SIZE, 'x');
    tcp_barrier(tcp);
}
