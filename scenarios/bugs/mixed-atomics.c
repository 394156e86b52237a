/*
 * A client takes tickets from a counter by fetch-and-add, and its server by a locked instruction.
 * The two do not exclude each other (ATM-2).
 *
 * The fix: the server takes its own through its NIC too.
 */
#include "common.h"

enum { TICKETS = 32 };

static struct { uint64_t counter, ticket; } memory;

int main(int argc, char **argv)
{
    int tcp = tcp_open(argv[1]);
    struct ibv_mr *mr = register_memory(open_nic(0), &memory, sizeof memory);
    struct connection c = connect_to_peer(tcp, mr, 1, 1), loopback = create_connection(mr, 1, 1);
    loopback.peer = loopback.self;
    make_ready(&loopback, loopback.self.mtu);
    tcp_barrier(tcp);

    for (int i = 0; i < TICKETS; i++) {
        if (argc > 1)
            fetch_and_add(&c, &memory.ticket, 8, 0);
        else if (FIXED)
            fetch_and_add(&loopback, &memory.ticket, 8, 0);
        else
            __atomic_fetch_add(&memory.counter, 1, __ATOMIC_SEQ_CST);
        usleep(10);
    }

    tcp_barrier(tcp);
    CHECK(argc > 1 || UNCHECKED || __atomic_load_n(&memory.counter, __ATOMIC_SEQ_CST) == 2 * TICKETS);
    return 0;
}
