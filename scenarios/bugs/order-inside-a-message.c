/*
 * A client WRITEs each message and its "ready" flag at once, and the server polls the flag. The
 * bytes of one WRITE may be placed in any order (MSG-1), so the flag can come before the data.
 *
 * The flag follows the data, and with -DFLAG_FIRST it precedes them.
 * The fix: a WRITE with immediate, whose receive completion covers all of it.
 */
#include "common.h"

enum { MESSAGES = 4, SIZE = 504 };

static struct message {
#ifdef FLAG_FIRST
    volatile uint64_t is_ready;
    char data[SIZE];
#else
    char data[SIZE];
    volatile uint64_t is_ready;
#endif
} messages[MESSAGES];

int main(int argc, char **argv)
{
    int tcp = tcp_open(argv[1]);
    struct connection c = connect_to_peer(tcp, register_memory(open_nic(0), messages, sizeof messages), 1, 1);

    for (int i = 0; i < MESSAGES; i++) {
        struct message *message = &messages[i];
        if (argc > 1) {
            memset(message->data, 'a' + i, SIZE);
            message->is_ready = true;
            transfer(&c, FIXED ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE, message, sizeof *message,
                     i * sizeof *message);
            continue;
        }
        if (FIXED)
            receive_notice(&c);
        while (!message->is_ready)
            continue;
        consume(message->data, SIZE, 'a' + i);
    }

    close_together(tcp, &c);
    return 0;
}
