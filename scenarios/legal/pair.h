/* Set-up for programs that look wrong and are not. Server: PROGRAM   Client: PROGRAM SERVER */
#include "../bugs/common.h"

enum { SIZE = 256, DEPTH = 8 };

static bool is_client;
static int tcp;
static _Alignas(64) char memory[2 * DEPTH][SIZE];
static struct ibv_mr *region;

static inline void meet(int argc, char **argv)
{
    is_client = argc > 1;
    tcp = tcp_open(argv[1]);
    region = register_memory(open_nic(0), memory, sizeof memory);
}

static inline struct connection connect_pair(void) { return connect_to_peer(tcp, region, DEPTH, DEPTH); }

static inline struct connection start(int argc, char **argv)
{
    meet(argc, argv);
    return connect_pair();
}

static inline void move_to(struct connection *c, enum ibv_qp_state state)
{
    CHECK(ibv_modify_qp(c->qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE) == 0);
}

/* Good or bad. */
static inline struct ibv_wc next_completion(struct ibv_cq *cq)
{
    struct ibv_wc wc;
    while (ibv_poll_cq(cq, 1, &wc) == 0)
        continue;
    return wc;
}

static inline void await_completions(struct connection *c, int count)
{
    while (count--)
        wait_for_completion(c);
}

/* Stands for using bytes whose value does not matter. */
static __attribute__((noinline, unused)) unsigned sum(const volatile char *bytes, size_t length)
{
    unsigned total = 0;
    while (length--)
        total += *bytes++;
    return total;
}

/* As `create_connection`, from attributes of the caller's own. */
static inline struct connection create_with(struct ibv_qp_init_attr attributes)
{
    struct connection c = create_connection(region, 1, 1);
    close_connection(&c);
    attributes.qp_type = IBV_QPT_RC;
    c.cq = attributes.send_cq;
    CHECK(c.qp = ibv_create_qp(region->pd, &attributes));
    c.self.qp_num = c.qp->qp_num;
    struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = NIC_PORT, .qp_access_flags = ACCESS };
    CHECK(ibv_modify_qp(c.qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
    return c;
}

static inline struct connection connect_with(struct ibv_qp_init_attr attributes)
{
    return establish(tcp, create_with(attributes));
}
