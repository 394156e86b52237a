/*
 * Two peers swap a batch of messages, and get their receives wrong.
 *
 * By default each posts one receive for each message, to a queue that holds fewer (CAP-5), and with
 * -DIGNORED_ERROR it does not notice. With -DNONE_POSTED each waits for its sends before it posts
 * any (RC-9). The fix: a queue that is deep enough, filled before sending.
 */
#include "common.h"

#ifdef NONE_POSTED
enum { MESSAGES = 40, DEPTH = MESSAGES, POSTS_FIRST = FIXED };
#else
enum { MESSAGES = 40, DEPTH = FIXED ? MESSAGES : 16, POSTS_FIRST = true };
#endif

static struct { char outgoing[64], incoming[MESSAGES][64]; } memory;

static void post_receives(struct connection *c)
{
    for (int i = 0; i < MESSAGES; i++) {
#ifdef IGNORED_ERROR
        struct ibv_sge sge = { (uintptr_t)memory.incoming[i], sizeof memory.incoming[i], c->mr->lkey };
        struct ibv_recv_wr *bad, wr = { .wr_id = i, .sg_list = &sge, .num_sge = 1 };
        ibv_post_recv(c->qp, &wr, &bad);
#else
        post_recv(c, i, memory.incoming[i], sizeof memory.incoming[i]);
#endif
    }
}

int main(int argc, char **argv)
{
    int tcp = tcp_open(argc > 1 ? argv[1] : NULL);
    struct connection c = connect_to_peer(tcp, register_memory(open_nic(0), &memory, sizeof memory), MESSAGES, DEPTH);

    if (POSTS_FIRST)
        post_receives(&c);
    for (int i = 0; i < MESSAGES; i++)
        post_send(&c, IBV_WR_SEND, i, memory.outgoing, sizeof memory.outgoing, 0);
    for (int i = 0; i < MESSAGES; i++)
        wait_for_completion(&c);
    if (!POSTS_FIRST)
        post_receives(&c);
    for (int i = 0; i < MESSAGES; i++)
        wait_for_completion(&c);

    close_together(tcp, &c);
    return 0;
}
