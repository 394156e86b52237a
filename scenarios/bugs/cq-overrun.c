/*
 * Several QPs share a CQ that is as deep as one of them. It overruns when the poller is slow (CQ-3).
 *
 * The fix: size the CQ for all of them.
 */
#include "common.h"

enum { QPS = 4, DEPTH = 8, ROUNDS = 4, SIZE = 1024 };

static char blocks[QPS][SIZE];

static void client(struct connection *all)
{
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < QPS * DEPTH; i++)
            post_send(&all[i % QPS], IBV_WR_RDMA_WRITE, i, blocks[i % QPS], SIZE, i % QPS * SIZE);
        for (int i = 0; i < QPS * DEPTH; i++)
            wait_for_completion(&all[0]);
    }
}

int main(int argc, char **argv)
{
    int tcp = tcp_open(argv[1]);
    struct ibv_mr *mr = register_memory(open_nic(0), blocks, sizeof blocks);
    struct ibv_cq *cq = ibv_create_cq(mr->context, FIXED ? QPS * DEPTH : DEPTH, NULL, NULL, 0);
    struct connection all[QPS];
    for (int i = 0; i < QPS; i++)
        all[i] = establish(tcp, create_connection_on(cq, mr, DEPTH, 1));

    if (argc > 1)
        client(all);

    tcp_barrier(tcp);
    return 0;
}
