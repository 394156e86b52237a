/* OK-5: unsignaled requests that a later completion retires, or that nothing does before teardown. */
#include "pair.h"

int main(int argc, char **argv)
{
    struct connection c = start(argc, argv);
    for (int batch = 0; batch < 3 && is_client; batch++) {
        for (int i = 0; i < DEPTH; i++) {
            produce(memory[i], SIZE, batch);
            post_flagged(&c, IBV_WR_RDMA_WRITE, i == DEPTH - 1 ? IBV_SEND_SIGNALED : 0, memory[i], SIZE, i * SIZE);
        }
        wait_for_completion(&c);
    }
    for (int i = 0; i < DEPTH; i++) {
        if (is_client)
            post_flagged(&c, IBV_WR_SEND, 0, memory[i], SIZE, 0);
        else
            post_recv(&c, 0, memory[DEPTH + i], SIZE);
    }
    if (!is_client)
        await_completions(&c, DEPTH);
    tcp_barrier(tcp);
    close_connection(&c);
    CHECK(ibv_dereg_mr(region) == 0);
    produce(memory[0], sizeof memory, 0);
}
