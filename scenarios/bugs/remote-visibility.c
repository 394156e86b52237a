/*
 * A client stores records in a server's memory, and announces each once its WRITE has completed.
 * That completion says only that the server's NIC has the bytes (VIS-2), so the news can come first.
 *
 * The news goes by TCP, with -DOTHER_QP by a SEND on a second QP, and with -DTHIRD_HOST through a
 * coordinator, the second of three hosts.
 * The fix: READ the last byte back before announcing.
 */
#include "common.h"

enum { RECORDS = 4, SIZE = 256 };
#define NEWS_PORT "7472"
#define COORDINATOR_PORT "7473"

static char records[RECORDS][SIZE];
static int news;

#ifdef OTHER_QP
static struct connection control;

static void announce(void) { transfer(&control, IBV_WR_SEND, NULL, 0, 0); }
static void await_news(void) { receive_notice(&control); }
#else
static void announce(void) { tcp_notify(news); }
static void await_news(void) { tcp_wait(news); }
#endif

static void client(struct connection *c)
{
    for (int i = 0; i < RECORDS; i++) {
        memset(records[i], 'a' + i, SIZE);
        transfer(c, IBV_WR_RDMA_WRITE, records[i], SIZE, i * SIZE);
        if (FIXED)
            transfer(c, IBV_WR_RDMA_READ, records[i], 1, i * SIZE + SIZE - 1);
        announce();
    }
}

static void server(void)
{
    for (int i = 0; i < RECORDS; i++) {
        await_news();
        consume(records[i], SIZE, 'a' + i);
    }
}

int main(int argc, char **argv)
{
    bool is_client = argc > 1;
#ifdef THIRD_HOST
    news = argc == 3 ? tcp_open_port(argv[2], COORDINATOR_PORT) : tcp_open_port(argv[1], NEWS_PORT);
    if (argc == 2) {
        int from_client = tcp_open_port(NULL, COORDINATOR_PORT);
        for (int i = 0; i < RECORDS; i++) {
            tcp_wait(from_client);
            announce();
        }
        return 0;
    }
    int tcp = tcp_open(argv[1]);
#else
    int tcp = news = tcp_open(argv[1]);
#endif
    struct ibv_mr *mr = register_memory(open_nic(0), records, sizeof records);
    struct connection c = connect_to_peer(tcp, mr, 1, 1);
#ifdef OTHER_QP
    control = connect_to_peer(tcp, mr, 1, 1);
#endif

    if (is_client)
        client(&c);
    else
        server();

    close_together(tcp, &c);
    return 0;
}
