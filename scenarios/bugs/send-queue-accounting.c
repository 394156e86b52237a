/*
 * A client streams records through a short send queue, and loses count of its slots (CAP-4).
 *
 * By default it signals too seldom for any slot to come back. With -DUNCOUNTED it forgets the
 * header that precedes each record, with -DIGNORED_ERROR it drops what a full queue refuses, and
 * with -DREPOSTED_LIST it retries a refused list from its head (POST-1).
 */
#include <errno.h>

#include "common.h"

enum { DEPTH = 16, RECORDS = 96, SIZE = 64, LIST = 6 };

static char records[RECORDS][SIZE];

static inline struct ibv_send_wr record_wr(struct connection *c, int index, struct ibv_sge *sge)
{
    *sge = (struct ibv_sge){ (uintptr_t)records[index], SIZE, c->mr->lkey };
    return (struct ibv_send_wr){
        .wr_id = index, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED, .sg_list = sge, .num_sge = 1,
    };
}

#if defined UNCOUNTED
static void client(struct connection *c)
{
    int used = 0, cost = FIXED ? 2 : 1;
    for (int i = 0; i < RECORDS; i++) {
        for (; used + cost > DEPTH; used -= cost)
            wait_for_completion(c);
        post_flagged(c, IBV_WR_RDMA_WRITE, 0, NULL, 0, 0);
        post_send(c, IBV_WR_SEND, i, records[i], SIZE, 0);
        used += cost;
    }
    for (; used > 0; used -= cost)
        wait_for_completion(c);
}
#elif defined IGNORED_ERROR || defined REPOSTED_LIST
static void client(struct connection *c)
{
    int completed = 0;
    for (int first = 0; first < RECORDS; first += LIST) {
        struct ibv_sge sges[LIST];
        struct ibv_send_wr list[LIST], *next = list, *bad;
        for (int i = 0; i < LIST; i++) {
            list[i] = record_wr(c, first + i, &sges[i]);
            list[i].next = i + 1 < LIST ? &list[i + 1] : NULL;
        }
#if defined IGNORED_ERROR && !FIXED
        ibv_post_send(c->qp, next, &bad);
#else
        for (int error; (error = ibv_post_send(c->qp, next, &bad)) != 0;) {
            CHECK(error == ENOMEM);
            for (int i = 0; i < LIST; i++, completed++)
                wait_for_completion(c);
            if (FIXED)
                next = bad;
        }
#endif
    }
    for (; completed < RECORDS; completed++)
        wait_for_completion(c);
}
#else
static void client(struct connection *c)
{
    int unpolled = 0, interval = FIXED ? DEPTH / 2 : RECORDS;
    for (int i = 0; i < RECORDS; i++) {
        struct ibv_sge sge;
        struct ibv_send_wr *bad, wr = record_wr(c, i, &sge);
        if ((i + 1) % interval != 0)
            wr.send_flags = 0;
        for (; ibv_post_send(c->qp, &wr, &bad) == ENOMEM; unpolled--)
            wait_for_completion(c);
        unpolled += wr.send_flags != 0;
    }
    for (; unpolled > 0; unpolled--)
        wait_for_completion(c);
}
#endif

static void server(struct connection *c)
{
    for (int i = 0; i < RECORDS; i++)
        post_recv(c, i, records[i], SIZE);
    for (int i = 0; i < RECORDS; i++) {
        wait_for_completion(c);
        consume(records[i], SIZE, i);
    }
}

int main(int argc, char **argv)
{
    for (int i = 0; i < RECORDS && argc > 1; i++)
        produce(records[i], SIZE, i);
    int tcp = tcp_open(argv[1]);
    struct connection c = connect_to_peer(tcp, register_memory(open_nic(0), records, sizeof records), DEPTH, RECORDS);

    if (argc > 1)
        client(&c);
    else
        server(&c);

    close_together(tcp, &c);
    return 0;
}
