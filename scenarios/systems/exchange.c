/* One message each way, for guests in other languages. The client gives its server's name. */
#include "connect.h"

int exchange(const char *server, int own)
{
    static int words[2];
    int tcp = tcp_open(server);
    struct connection c = connect_to_peer(tcp, register_memory(open_nic(0), words, sizeof words), 1, 1);
    words[0] = own;
    post_recv(&c, 0, &words[1], sizeof(int));
    tcp_barrier(tcp);
    post_send(&c, IBV_WR_SEND, 1, &words[0], sizeof(int), 0);
    wait_for_completion(&c);
    wait_for_completion(&c);
    tcp_barrier(tcp);
    return words[1];
}

int Java_Exchange_exchange(void *java, void *class, unsigned char is_client, int own)
{
    (void)java, (void)class;
    return exchange(is_client ? "host1" : NULL, own);
}
