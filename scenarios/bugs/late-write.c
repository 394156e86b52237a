/*
 * After each round both sides meet, and the server clears the round's buffer to count in it. The
 * client's last WRITE may be placed later than that (VIS-2), on top of the zeros.
 *
 * With -DHANDED_ON the server puts a record of its own there, and the client goes to the meeting
 * without even waiting for its completion.
 * The fix: the client READs the last byte back first.
 */
#include "common.h"

enum { ROUNDS = 4, SIZE = 1024 };

#ifdef HANDED_ON
enum { NEXT_USE = '#', WAITS = FIXED };
#else
enum { NEXT_USE = 0, WAITS = true };
#endif

static char buffers[ROUNDS][SIZE];

int main(int argc, char **argv)
{
    bool is_client = argc > 1;
    int tcp = tcp_open(argv[1]);
    struct connection c = connect_to_peer(tcp, register_memory(open_nic(0), buffers, sizeof buffers), ROUNDS, 1);

    for (int round = 0; round < ROUNDS; round++) {
        if (is_client) {
            memset(buffers[round], 'a' + round, SIZE);
            post_send(&c, IBV_WR_RDMA_WRITE, 0, buffers[round], SIZE, round * SIZE);
            if (WAITS)
                wait_for_completion(&c);
            if (FIXED)
                transfer(&c, IBV_WR_RDMA_READ, buffers[round], 1, round * SIZE + SIZE - 1);
        }
        tcp_barrier(tcp);
        if (!is_client)
            memset(buffers[round], NEXT_USE, SIZE);
    }

    usleep(2000);
    tcp_barrier(tcp);
    if (!is_client)
        consume(buffers[0], sizeof buffers, NEXT_USE);
    close_connection(&c);
    return 0;
}
