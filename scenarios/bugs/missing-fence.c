/*
 * A client posts a READ of a server's record and, without waiting, a request that depends on it.
 * That request may pass the READ (ORD-7, ORD-8).
 *
 * It is a WRITE that replaces the record. With -DRELEASE it is a SEND that lets the server reuse
 * the record, and with -DFORWARD a WRITE of what the READ fetches.
 * The fix: IBV_SEND_FENCE.
 */
#include "common.h"

enum { ROUNDS = 4, SIZE = 256 };
enum { FLAGS = IBV_SEND_SIGNALED | (FIXED ? IBV_SEND_FENCE : 0) };

static char memory[2][SIZE];

static void client(struct connection *c, char value)
{
    post_send(c, IBV_WR_RDMA_READ, 0, memory[0], SIZE, 0);
#if defined RELEASE
    post_flagged(c, IBV_WR_SEND, FLAGS, NULL, 0, 0);
#elif defined FORWARD
    post_flagged(c, IBV_WR_RDMA_WRITE_WITH_IMM, FLAGS, memory[0], SIZE, SIZE);
#else
    memset(memory[1], '-', SIZE);
    post_flagged(c, IBV_WR_RDMA_WRITE_WITH_IMM, FLAGS, memory[1], SIZE, 0);
#endif
    wait_for_completion(c);
    wait_for_completion(c);
    consume(memory[0], SIZE, value);
}

static void server(struct connection *c, char value)
{
    wait_for_completion(c);
#if defined RELEASE
    memset(memory[0], value - 'a', SIZE);
#elif defined FORWARD
    consume(memory[1], SIZE, value);
#else
    (void)value;
#endif
}

int main(int argc, char **argv)
{
    int tcp = tcp_open(argv[1]);
    struct connection c = connect_to_peer(tcp, register_memory(open_nic(0), memory, sizeof memory), 2, 1);

    for (char value = 'a'; value < 'a' + ROUNDS; value++) {
        if (argc > 1) {
            tcp_wait(tcp);
            client(&c, value);
        } else {
            memset(memory[0], value, SIZE);
            post_recv(&c, 0, NULL, 0);
            tcp_notify(tcp);
            server(&c, value);
        }
        tcp_barrier(tcp);
    }

    close_connection(&c);
    return 0;
}
