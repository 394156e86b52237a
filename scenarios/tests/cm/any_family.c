/* The commands that librdmacm sends while another of its threads probes for AF_IB. */
#include "../../os/check.h"
#include <rdma/rdma_user_cm.h>

static int channel;

#define ORDER(name, body, room)                                                                 \
	do {                                                                                    \
		struct { struct rdma_ucm_cmd_hdr header; __typeof__(body) rest; } command = {   \
			{ RDMA_USER_CM_CMD_##name, sizeof(body), room }, body };                \
		CHECK(write(channel, &command, sizeof command) == sizeof command);              \
	} while (0)

static void await_event(unsigned kind)
{
	struct rdma_ucm_event_resp event;
	ORDER(GET_EVENT, ((struct rdma_ucm_get_event){ (uintptr_t)&event }), sizeof event);
	CHECK(event.event == kind);
}

int main(void)
{
	enum { ADDR_RESOLVED = 0, ROUTE_RESOLVED = 2 };
	struct sockaddr_in own = { AF_INET, htons(7471), { inet_addr("198.18.0.1") }, { 0 } };
	struct rdma_ucm_create_id_resp made;
	struct rdma_ucm_query_route_resp route;
	struct rdma_ucm_query_addr_resp ends;
	struct { uint32_t count, reserved; struct ib_path_rec_data data; } path;
	channel = open("/dev/infiniband/rdma_cm", O_RDWR);
	ORDER(CREATE_ID, ((struct rdma_ucm_create_id){ .response = (uintptr_t)&made, .ps = RDMA_PS_TCP }), sizeof made);

	struct rdma_ucm_bind bind = { .id = made.id, .addr_size = sizeof own };
	struct rdma_ucm_resolve_addr resolve = { .id = made.id, .timeout_ms = 2000, .dst_size = sizeof own };
	memcpy(&bind.addr, &own, sizeof own), memcpy(&resolve.dst_addr, &own, sizeof own);
	ORDER(BIND, bind, 0);
	ORDER(RESOLVE_ADDR, resolve, 0);
	await_event(ADDR_RESOLVED);
	ORDER(RESOLVE_ROUTE, ((struct rdma_ucm_resolve_route){ made.id, 2000 }), 0);
	await_event(ROUTE_RESOLVED);

	/* Each part agrees with the whole route. */
	ORDER(QUERY_ROUTE, ((struct rdma_ucm_query){ (uintptr_t)&route, made.id, 0 }), sizeof route);
	ORDER(QUERY, ((struct rdma_ucm_query){ (uintptr_t)&ends, made.id, RDMA_USER_CM_QUERY_ADDR }), sizeof ends);
	CHECK(ends.node_guid == route.node_guid && ends.port_num == 1 && ends.src_size == sizeof own);
	CHECK(!memcmp(&ends.src_addr, &own, sizeof own) && !memcmp(&ends.dst_addr, &own, sizeof own));
	ORDER(QUERY, ((struct rdma_ucm_query){ (uintptr_t)&ends, made.id, RDMA_USER_CM_QUERY_GID }), sizeof ends);
	CHECK(!memcmp((char *)&ends.dst_addr + 8, route.ib_route[0].dgid, 16));
	ORDER(QUERY, ((struct rdma_ucm_query){ (uintptr_t)&path, made.id, RDMA_USER_CM_QUERY_PATH }), sizeof path);
	const uint8_t *record = (uint8_t *)path.data.path_rec;
	CHECK(path.count == 1 && !memcmp(record + 8, route.ib_route[0].dgid, 16) && record[54] == route.ib_route[0].mtu);
	return 0;
}
