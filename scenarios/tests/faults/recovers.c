/* `recovers HABIT [SERVER]`: batches of WRITEs, with a new connection after each failure. With the
 * habit "careful" it survives every transient fault; each other habit is one mistake. */
#include <string.h>
#include <time.h>

#include "connect.h"

enum { BATCHES = 6, TRIES = 20 };

static const char *habit;
static char memory[4096];

static bool is(const char *name) { return strcmp(habit, name) == 0; }

static int find_gid(struct ibv_context *context, union ibv_gid *gid)
{
    for (int index = 0; index < 4; index++)
        if (ibv_query_gid(context, NIC_PORT, index, gid) == 0 && gid->raw[11] == 0xff && gid->raw[0] == 0)
            return index;
    return GID_INDEX;
}

/* Whether both sides say so. */
static bool agree(int tcp, bool mine)
{
    bool theirs;
    tcp_send(tcp, &mine, sizeof mine);
    tcp_receive(tcp, &theirs, sizeof theirs);
    return mine && theirs;
}

static bool bring_up(int tcp, struct connection *c)
{
    int index = is("caches-its-gid") ? GID_INDEX : find_gid(c->mr->context, &c->self.gid);
    exchange_endpoints(c, tcp);
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR, .path_mtu = smaller_active_mtu(c), .dest_qp_num = c->peer.qp_num,
        .timeout = is("hasty") ? 8 : 14, .retry_cnt = 7,
        .ah_attr = {
            .port_num = NIC_PORT, .is_global = 1,
            .grh = { .dgid = c->peer.gid, .sgid_index = index, .hop_limit = 64 },
        },
    };
    int error = ibv_modify_qp(c->qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    attr.qp_state = IBV_QPS_RTS;
    error = error ?: ibv_modify_qp(c->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
                                   IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
    return agree(tcp, !error);
}

static struct connection reconnect(int tcp, struct ibv_mr *mr)
{
    for (int try = 0; try < TRIES; try++, sleep(1)) {
        struct connection c = create_connection(mr, 4, 4);
        if (bring_up(tcp, &c))
            return c;
        close_connection(&c);
    }
    FAIL("the NIC is taken for dead");
}

static bool write_batch(struct connection *c)
{
    struct ibv_wc wc;
    post_send(c, IBV_WR_RDMA_WRITE, 0, memory, sizeof memory, 0);
    for (int pause = 10; ibv_poll_cq(c->cq, 1, &wc) == 0; pause += pause / 2)
        usleep(pause);
    if (wc.status != IBV_WC_SUCCESS && is("hasty"))
        FAIL("status %d", wc.status);
    return wc.status == IBV_WC_SUCCESS;
}

int main(int argc, char **argv)
{
    const char *server = argc > 2 ? argv[2] : NULL;
    habit = argv[1];
    struct ibv_mr *mr = register_memory(open_nic(0), memory, sizeof memory);
    int tcp = tcp_open(server);
    struct connection c = reconnect(tcp, mr);
    for (int batch = 0, failures = 0; batch < BATCHES;) {
        time_t began = time(NULL);
        if (agree(tcp, !server || write_batch(&c))) {
            batch++;
        } else {
            CHECK(++failures < TRIES);
            close_connection(&c);
            c = reconnect(tcp, mr);
        }
        if (is("holds-a-short-lease") && time(NULL) - began >= 2)
            FAIL("the lease has run out");
    }
}
