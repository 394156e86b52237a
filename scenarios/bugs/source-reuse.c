/*
 * A client builds each record in one buffer, as if posting it had copied it. The NIC may read a
 * source at any time until its completion (BUF-1).
 *
 * The records go by SEND, and with -DSMALL_WRITE each is one word in a WRITE.
 * The fix: wait for the completion first.
 */
#include "common.h"

#ifdef SMALL_WRITE
enum { RECORDS = 4, SIZE = 8, OPCODE = IBV_WR_RDMA_WRITE, RECEIVES = 0 };
#else
enum { RECORDS = 4, SIZE = 4096, OPCODE = IBV_WR_SEND, RECEIVES = RECORDS };
#endif

static char records[RECORDS][SIZE];

static void client(struct connection *c)
{
    for (int i = 0; i < RECORDS; i++) {
        produce(records[0], SIZE, 'a' + i);
        post_send(c, (enum ibv_wr_opcode)OPCODE, 0, records[0], SIZE, i * SIZE);
        if (FIXED)
            wait_for_completion(c);
    }
    for (int i = 0; i < RECORDS && !FIXED; i++)
        wait_for_completion(c);
    transfer(c, IBV_WR_SEND, NULL, 0, 0);
}

static void server(struct connection *c)
{
    for (int i = 0; i < RECEIVES; i++) {
        post_recv(c, 0, records[i], SIZE);
        wait_for_completion(c);
    }
    receive_notice(c);
    for (int i = 0; i < RECORDS; i++)
        consume(records[i], SIZE, 'a' + i);
}

int main(int argc, char **argv)
{
    int tcp = tcp_open(argv[1]);
    struct connection c = connect_to_peer(tcp, register_memory(open_nic(0), records, sizeof records), RECORDS, 1);

    if (argc > 1)
        client(&c);
    else
        server(&c);

    close_together(tcp, &c);
    return 0;
}
