/* OK-3: destroying or resetting a busy QP, and exiting with live objects, unpolled completions and
 * posted receives. */
#include "pair.h"

static void make_busy(struct connection *c)
{
    post_recv(c, 0, memory[0], SIZE);
    post_send(c, IBV_WR_RDMA_WRITE, 0, memory[1], SIZE, 4 * SIZE);
    post_send(c, IBV_WR_RDMA_READ, 0, memory[2], SIZE, 5 * SIZE);
}

int main(int argc, char **argv)
{
    struct connection destroyed = start(argc, argv), reset = connect_pair(), left = connect_pair();
    if (is_client) {
        make_busy(&destroyed);
        close_connection(&destroyed);
        produce(memory[0], 3 * SIZE, 1);
        make_busy(&reset);
        move_to(&reset, IBV_QPS_RESET);
        produce(memory[0], 3 * SIZE, 2);
    }
    make_busy(&left);
    tcp_barrier(tcp);
}
