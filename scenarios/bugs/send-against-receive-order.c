/*
 * An RPC client takes a reply as proof that its request's SEND has completed. The two queues of a
 * QP complete in any order (CQ-1), so that completion may still be to come.
 *
 * The client frees the request, which the completion then points to. With -DWINDOW it posts the
 * next request, to a send queue whose one slot is still taken (CAP-4).
 * The fix: wait for both completions.
 */
#include "common.h"

enum { CALLS = 8 };

struct request {
    bool is_sent, is_answered;
};

static void handle_completion(struct connection *c)
{
    struct ibv_wc wc = wait_for_completion(c);
    struct request *request = *(struct request **)wc.wr_id;
#ifdef WINDOW
    if (!request)
        return;
#endif
    *(wc.opcode == IBV_WC_SEND ? &request->is_sent : &request->is_answered) = true;
}

static void client(struct connection *c)
{
    static struct request *requests[CALLS];
    for (struct request **call = requests; call < requests + CALLS; call++) {
        CHECK(*call = calloc(1, sizeof **call));
        post_recv(c, (uintptr_t)call, NULL, 0);
        post_send(c, IBV_WR_SEND, (uintptr_t)call, NULL, 0, 0);
        while (!(*call)->is_answered || (FIXED && !(*call)->is_sent))
            handle_completion(c);
        free(*call);
        *call = NULL;
    }
}

static void server(struct connection *c)
{
    for (int i = 0; i < CALLS; i++) {
        while (wait_for_completion(c).opcode != IBV_WC_RECV)
            continue;
        post_send(c, IBV_WR_SEND, 0, NULL, 0, 0);
    }
}

int main(int argc, char **argv)
{
    static char memory[1];
    bool is_client = argc > 1;
    int send_depth = CALLS;
#ifdef WINDOW
    send_depth = is_client ? 1 : CALLS;
#endif
    int tcp = tcp_open(argv[1]);
    struct connection c = connect_to_peer(tcp, register_memory(open_nic(0), memory, 1), send_depth, CALLS);
    for (int i = 0; i < CALLS && !is_client; i++)
        post_recv(&c, 0, NULL, 0);
    tcp_barrier(tcp);

    if (is_client)
        client(&c);
    else
        server(&c);

    close_together(tcp, &c);
    return 0;
}
