/*
 * A client stores a record in a server's memory with an RDMA WRITE, then says so over TCP.
 *
 * The bug: a WRITE's completion means that the server's NIC has accepted the bytes, not that they
 * have reached memory, so the news can overtake them. With -DFIXED the server waits for the
 * receive completion of a WRITE with immediate, which does promise that.
 *
 * Server: demo          Client: demo SERVER
 */
#include "connect.h"

static char record[4096];

static void client(struct connection *c, int tcp)
{
    memset(record, 'x', sizeof record);
#ifdef FIXED
    post_send(c, IBV_WR_RDMA_WRITE_WITH_IMM, 1, record, sizeof record, 0);
#else
    post_send(c, IBV_WR_RDMA_WRITE, 1, record, sizeof record, 0);
#endif
    wait_for_completion(c);
    tcp_notify(tcp);
}

static void server(struct connection *c, int tcp)
{
#ifdef FIXED
    post_recv(c, 1, NULL, 0);
    wait_for_completion(c);
#else
    (void)c;
#endif
    tcp_wait(tcp);

    size_t missing = 0;
    for (size_t i = 0; i < sizeof record; i++)
        missing += record[i] != 'x';
    if (missing)
        FAIL("told that the record is stored, but %zu of its %zu bytes are missing", missing, sizeof record);
    puts("the record is stored");
}

int main(int argc, char **argv)
{
    const char *server_name = argc > 1 ? argv[1] : NULL;
    struct ibv_mr *mr = register_memory(open_nic(0), record, sizeof record);
    int tcp = tcp_open(server_name);
    struct connection c = connect_to_peer(tcp, mr, 1, 1);

    if (server_name)
        client(&c, tcp);
    else
        server(&c, tcp);

    tcp_barrier(tcp);
    close_connection(&c);
    return 0;
}
