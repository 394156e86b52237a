/*
 * A client fetches objects by RPC over TCP. The server puts each object into the client's buffer
 * with an RDMA WRITE and replies with its checksum.
 *
 * Buggy: the server replies as soon as the WRITE completes locally.
 * -DFIXED: it first flushes the WRITE with a READ on the same QP.
 *
 * Server: local-completion          Client: local-completion SERVER
 */
#include "connect.h"

enum { FETCHES = 4, OBJECT = 16 << 10 };

static struct {
    unsigned char object[OBJECT];
    unsigned char flush_result;
} memory;

static uint32_t checksum(void)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < OBJECT; i++)
        sum = sum * 31 + memory.object[i];
    return sum;
}

static void server(struct connection *c, int tcp)
{
    for (int served = 0; served < FETCHES; served++) {
        uint32_t id;
        tcp_receive(tcp, &id, sizeof id);
        for (size_t i = 0; i < OBJECT; i++)
            memory.object[i] = id + i % 251;
        uint32_t sum = checksum();

        post_send(c, IBV_WR_RDMA_WRITE, id, memory.object, OBJECT, 0);
        wait_for_completion(c);
#ifdef FIXED
        post_send(c, IBV_WR_RDMA_READ, id, &memory.flush_result, 1, OBJECT - 1);
        wait_for_completion(c);
#endif
        tcp_send(tcp, &sum, sizeof sum);
    }
}

static void client(int tcp)
{
    for (uint32_t id = 1; id <= FETCHES; id++) {
        uint32_t sum;
        tcp_send(tcp, &id, sizeof id);
        tcp_receive(tcp, &sum, sizeof sum);
        if (checksum() != sum)
            FAIL("checksum mismatch in object %u", id);
    }
    puts("all objects fetched");
}

int main(int argc, char **argv)
{
    struct ibv_mr *mr = register_memory(open_nic(0), &memory, sizeof memory);
    int tcp = tcp_open(argc > 1 ? argv[1] : NULL);
    struct connection c = connect_to_peer(tcp, mr, 2, 1);
    if (argc > 1)
        client(tcp);
    else
        server(&c, tcp);
    tcp_barrier(tcp);
    close_connection(&c);
    return 0;
}
