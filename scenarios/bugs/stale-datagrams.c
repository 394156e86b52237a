/*
 * A client sends amounts over UD, and repeats each until it is acknowledged. The server adds them up.
 *
 * It takes a repeat for a new amount. With -DREUSED_QPN it numbers them, but each session starts
 * again at 0 on a new QP, which can get the number of the last and so a packet that was meant for
 * that one (RC-19).
 * The fix: check both the session and the number.
 */
#include "common.h"
#include <assert.h>

#ifdef REUSED_QPN
enum { SESSIONS = 12, AMOUNTS = 1, CHECKS_NUMBER = true };
#else
enum { SESSIONS = 1, AMOUNTS = 16, CHECKS_NUMBER = FIXED };
#endif
enum { QKEY = 0x1234, DEPTH = 16, SENDS = 64, NAP_US = 200, NAPS_PER_TRY = 25, TRIES = 8 };

struct message {
    int session, number, amount;
};

static struct { char grh[40]; struct message message; } incoming[DEPTH];

static struct connection c;
static struct ibv_ah *to_peer;
static int tcp;

static void open_session(void)
{
    CHECK(c.cq = ibv_create_cq(c.mr->context, DEPTH + SENDS, NULL, NULL, 0));
    struct ibv_qp_init_attr create = {
        .qp_type = IBV_QPT_UD, .send_cq = c.cq, .recv_cq = c.cq,
        .cap = { SENDS, DEPTH, 1, 1, sizeof(struct message) },
    };
    CHECK(c.qp = ibv_create_qp(c.mr->pd, &create));
    const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, [IBV_QPS_RTS] = IBV_QP_SQ_PSN,
    };
    struct ibv_qp_attr a = { .port_num = NIC_PORT, .qkey = QKEY };
    for (a.qp_state = IBV_QPS_INIT; a.qp_state <= IBV_QPS_RTS; a.qp_state++)
        CHECK(ibv_modify_qp(c.qp, &a, IBV_QP_STATE | masks[a.qp_state]) == 0);
    for (int slot = 0; slot < DEPTH; slot++)
        post_recv(&c, slot, &incoming[slot], sizeof *incoming);
    c.self.qp_num = c.qp->qp_num;
    exchange_endpoints(&c, tcp);
    struct ibv_ah_attr address = {
        .port_num = NIC_PORT, .is_global = 1, .grh = { .dgid = c.peer.gid, .sgid_index = GID_INDEX, .hop_limit = 64 },
    };
    CHECK(to_peer || (to_peer = ibv_create_ah(c.mr->pd, &address)));
}

static void send_message(struct message message)
{
    struct ibv_sge sge = { (uintptr_t)&message, sizeof message, 0 };
    struct ibv_send_wr *bad, wr = {
        .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE, .sg_list = &sge, .num_sge = 1,
        .wr.ud = { to_peer, c.peer.qp_num, QKEY },
    };
    CHECK(ibv_post_send(c.qp, &wr, &bad) == 0);
}

static bool receive_or_nap(struct message *message)
{
    struct ibv_wc wc;
    if (ibv_poll_cq(c.cq, 1, &wc) == 0)
        return usleep(NAP_US), false;
    CHECK(wc.status == IBV_WC_SUCCESS);
    *message = incoming[wc.wr_id].message;
    post_recv(&c, wc.wr_id, &incoming[wc.wr_id], sizeof *incoming);
    return true;
}

static void client(int session)
{
    int total = 0;
    for (int number = 0; number < AMOUNTS; number++) {
        struct message request = { session, number, 100 * session + number + 1 }, ack;
        for (int naps = 0;; naps++) {
            CHECK(naps < TRIES * NAPS_PER_TRY);
            if (naps % NAPS_PER_TRY == 0)
                send_message(request);
            if (receive_or_nap(&ack) && ack.number == number && (ack.session == session || !FIXED))
                break;
        }
        total += request.amount;
    }
    tcp_send(tcp, &total, sizeof total);
}

static void server(int session)
{
    int total = 0, next = 0, expected;
    for (int naps = 0; recv(tcp, &expected, sizeof expected, MSG_DONTWAIT) != sizeof expected; naps++) {
        struct message request;
        CHECK(naps < AMOUNTS * TRIES * NAPS_PER_TRY);
        if (!receive_or_nap(&request) || (FIXED && request.session != session))
            continue;
        if (request.number == next || !CHECKS_NUMBER) {
            total += request.amount;
            next++;
        }
        send_message(request);
    }
    assert(total == expected);
}

int main(int argc, char **argv)
{
    tcp = tcp_open_impatiently(argv[1]);
    c.mr = register_memory(open_nic(0), incoming, sizeof incoming);
    CHECK(ibv_query_gid(c.mr->context, NIC_PORT, GID_INDEX, &c.self.gid) == 0);
    for (int session = 0; session < SESSIONS; session++) {
        open_session();
        (argc > 1 ? client : server)(session);
        close_connection(&c);
    }
    return 0;
}
