/* What the rdma_cm test programs share. Each is run as `PROGRAM CASE` on the server and as
 * `PROGRAM CASE SERVER` on the client, and exits 1 at the first check that fails. */
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                                  \
    do {                                                                                  \
        if (!(condition)) {                                                               \
            fprintf(stderr, "line %d: not %s (errno %d)\n", __LINE__, #condition, errno); \
            exit(1);                                                                      \
        }                                                                                 \
    } while (0)
#define FAILS(call, error) CHECK((call) == -1 && errno == (error))
#define EXPECT(kind, status) expect(RDMA_CM_EVENT_##kind, status)

enum { PORT = 7471, TIMEOUT_MS = 2000 };

struct test {
    const char *name;
    void (*server)(void), (*client)(void);
};

static struct rdma_event_channel *channel;
static const char *server_name;

struct event {
    struct rdma_cm_id *id;
    struct rdma_conn_param conn;
    struct rdma_ud_param ud;
    char data[256];
};

/* Fetches the next event, checks it, copies it and acknowledges it. */
static inline struct event expect(enum rdma_cm_event_type kind, int status) {
    struct rdma_cm_event *event;
    CHECK(!rdma_get_cm_event(channel, &event));
    if (event->event != kind || event->status != status) {
        fprintf(stderr, "got %s with status %d, not %s with %d\n", rdma_event_str(event->event),
                event->status, rdma_event_str(kind), status);
        exit(1);
    }
    struct event copy = {event->id, event->param.conn, event->param.ud, {0}};
    if (copy.conn.private_data_len)
        memcpy(copy.data, copy.conn.private_data, copy.conn.private_data_len);
    CHECK(!rdma_ack_cm_event(event));
    return copy;
}

static inline int has_event(struct rdma_event_channel *on, int timeout_ms) {
    return poll(&(struct pollfd){.fd = on->fd, .events = POLLIN}, 1, timeout_ms);
}

/* Good until the next call. */
static inline struct sockaddr *address(const char *host, int port) {
    static struct sockaddr_in found;
    struct addrinfo *list;
    CHECK(!getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &list));
    memcpy(&found, list->ai_addr, sizeof found);
    freeaddrinfo(list);
    found.sin_port = htons(port);
    return (struct sockaddr *)&found;
}

static inline struct rdma_cm_id *new_id(enum rdma_port_space space) {
    struct rdma_cm_id *id;
    CHECK(!rdma_create_id(channel, &id, &channel, space));
    return id;
}

static inline struct rdma_cm_id *listener(enum rdma_port_space space) {
    struct rdma_cm_id *id = new_id(space);
    CHECK(!rdma_bind_addr(id, address("0.0.0.0", PORT)));
    CHECK(!rdma_listen(id, 8));
    return id;
}

static inline struct rdma_cm_id *routed(enum rdma_port_space space, int port) {
    struct rdma_cm_id *id = new_id(space);
    CHECK(!rdma_resolve_addr(id, NULL, address(server_name, port), TIMEOUT_MS));
    EXPECT(ADDR_RESOLVED, 0);
    CHECK(id->verbs);
    CHECK(!rdma_resolve_route(id, TIMEOUT_MS));
    EXPECT(ROUTE_RESOLVED, 0);
    return id;
}

static inline struct rdma_cm_id *with_qp(struct rdma_cm_id *id) {
    struct ibv_qp_init_attr init = {.cap = {4, 4, 1, 1, 16}, .qp_type = id->qp_type};
    CHECK(!rdma_create_qp(id, NULL, &init));
    return id;
}

static inline struct ibv_qp_attr attributes(struct rdma_cm_id *id) {
    struct ibv_qp_attr attr;
    CHECK(!ibv_query_qp(id->qp, &attr, (IBV_QP_DEST_QPN << 1) - 1, &(struct ibv_qp_init_attr){0}));
    return attr;
}

static inline int run(const struct test *tests, int argc, char **argv) {
    CHECK(argc >= 2);
    while (tests->name && strcmp(tests->name, argv[1]))
        tests++;
    CHECK(tests->name);
    server_name = argv[2];
    CHECK(channel = rdma_create_event_channel());
    (server_name ? tests->client : tests->server)();
    return 0;
}
