/*
 * Two hosts take turns to WRITE a number, and each waits for the other's by reading memory.
 *
 * Server: ping_pong     Client: ping_pong SERVER
 */
#include "connect.h"

static struct { volatile char in; char out; } box;

int main(int argc, char **argv)
{
    int is_client = argc > 1;
    struct ibv_mr *mr = register_memory(open_nic(0), (void *)&box, sizeof box);
    int tcp = tcp_open(is_client ? argv[1] : NULL);
    struct connection c = connect_to_peer(tcp, mr, 1, 1);
    long spins = 0;
    for (char turn = 1; turn <= 10; turn++) {
        if (!is_client)
            while (box.in != turn) {}
        box.out = turn;
        post_send(&c, IBV_WR_RDMA_WRITE, 1, &box.out, 1, 0);
        wait_for_completion(&c);
        if (is_client)
            while (box.in != turn)
                spins++;
    }
    printf("%ld spins\n", spins);
    tcp_barrier(tcp);
    close_connection(&c);
    return 0;
}
