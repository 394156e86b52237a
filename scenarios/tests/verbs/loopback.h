/* One host, a QP connected to itself, and a case chosen by name. */
#include "connect.h"
#include <errno.h>
#include <string.h>

static char memory[1 << 16];
static struct ibv_pd *pd;
static struct ibv_mr *mr;

static inline struct connection connect_to_self(struct ibv_qp *qp)
{
    struct connection c = { .qp = qp, .cq = qp->send_cq, .mr = mr };
    struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = NIC_PORT, .qp_access_flags = ACCESS };
    CHECK(ibv_modify_qp(qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
    c.peer = (struct endpoint){ .address = (uintptr_t)memory, .rkey = mr->rkey, .qp_num = qp->qp_num };
    CHECK(ibv_query_gid(pd->context, NIC_PORT, GID_INDEX, &c.peer.gid) == 0);
    make_ready(&c, IBV_MTU_1024);
    return c;
}

/* Writes the granted capacities back to `cap`. */
static inline struct connection loopback(struct ibv_qp_cap *cap, struct ibv_comp_channel *channel)
{
    struct ibv_cq *cq = ibv_create_cq(pd->context, 4 * (cap->max_send_wr + cap->max_recv_wr), memory, channel, 0);
    CHECK(cq);
    struct ibv_qp_init_attr create = { .qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq, .cap = *cap };
    struct ibv_qp *qp = ibv_create_qp(pd, &create);
    CHECK(qp);
    *cap = create.cap;
    return connect_to_self(qp);
}

static inline struct ibv_qp_cap depth(int count) { return (struct ibv_qp_cap){ count, count, 1, 1, 32 }; }

struct test_case { const char *name; void (*run)(void); };
#define CASE(name) { #name, name }
#define MAIN(...) \
    int main(int argc, char **argv) \
    { \
        static const struct test_case cases[] = { __VA_ARGS__ }; \
        CHECK(argc == 2); \
        pd = open_nic(0); \
        mr = register_memory(pd, memory, sizeof memory); \
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) \
            if (strcmp(cases[i].name, argv[1]) == 0) \
                return cases[i].run(), 0; \
        FAIL("no case is called %s", argv[1]); \
    }
