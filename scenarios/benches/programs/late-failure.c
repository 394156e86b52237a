/*
 * Usage: late-failure REQUESTS [SERVER]. The client makes so many WRITEs, and then takes the completion
 * of one more for its arrival.
 */
#include "connect.h"

enum { BATCH = 16, LAST_ROUNDS = 8 };

int main(int argc, char **argv)
{
    static volatile int words[2];
    int tcp = tcp_open(argc > 2 ? argv[2] : NULL);
    struct connection c = connect_to_peer(tcp, register_memory(open_nic(0), (void *)words, sizeof words), BATCH, 1);
    for (int left = argc > 2 ? atoi(argv[1]) : 0; left > 0; left -= BATCH) {
        for (int i = 0; i < BATCH; i++)
            post_send(&c, IBV_WR_RDMA_WRITE, 0, (void *)words, sizeof *words, 0);
        for (int i = 0; i < BATCH; i++)
            wait_for_completion(&c);
    }
    for (int round = 1; round <= LAST_ROUNDS; round++) {
        if (argc > 2) {
            words[1] = round;
            post_send(&c, IBV_WR_RDMA_WRITE, 0, (void *)(words + 1), sizeof *words, sizeof *words);
            wait_for_completion(&c);
            tcp_barrier(tcp);
        } else {
            tcp_wait(tcp);
            CHECK(words[1] == round);
            tcp_notify(tcp);
        }
    }
}
