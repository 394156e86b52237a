/* OK-10: both sides disconnect at once, and ignore TIMEWAIT_EXIT. Link with -lrdmacm. */
#include "connect.h"
#include <rdma/rdma_cma.h>

static struct rdma_event_channel *channel;

static struct rdma_cm_id *await_event(enum rdma_cm_event_type expected)
{
    struct rdma_cm_event *event;
    CHECK(rdma_get_cm_event(channel, &event) == 0 && event->event == expected);
    struct rdma_cm_id *id = event->id;
    CHECK(rdma_ack_cm_event(event) == 0);
    return id;
}

int main(int argc, char **argv)
{
    struct rdma_cm_id *id;
    struct addrinfo *address, hints = { .ai_family = AF_INET, .ai_flags = argc > 1 ? 0 : AI_PASSIVE };
    CHECK(getaddrinfo(argv[1], "7480", &hints, &address) == 0);
    CHECK((channel = rdma_create_event_channel()) && rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
    if (argc == 1)
        CHECK(rdma_bind_addr(id, address->ai_addr) == 0 && rdma_listen(id, 1) == 0);
    int tcp = tcp_open(argv[1]);
    if (argc > 1) {
        CHECK(rdma_resolve_addr(id, NULL, address->ai_addr, 2000) == 0);
        CHECK(rdma_resolve_route(await_event(RDMA_CM_EVENT_ADDR_RESOLVED), 2000) == 0);
    }
    id = await_event(argc > 1 ? RDMA_CM_EVENT_ROUTE_RESOLVED : RDMA_CM_EVENT_CONNECT_REQUEST);
    CHECK(rdma_create_qp(id, NULL, &(struct ibv_qp_init_attr){ .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, 0 } }) == 0);
    CHECK((argc > 1 ? rdma_connect : rdma_accept)(id, NULL) == 0);
    await_event(RDMA_CM_EVENT_ESTABLISHED);

    tcp_barrier(tcp);
    CHECK(rdma_disconnect(id) == 0);
    await_event(RDMA_CM_EVENT_DISCONNECTED);
    sleep(5);
    rdma_destroy_qp(id);
    CHECK(rdma_destroy_id(id) == 0);
}
