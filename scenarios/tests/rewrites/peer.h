/*
 * Connection set-up that deliberately shares no habit with the demo's: names through
 * gethostbyname, addresses as text, random PSNs, completion channels, assert.
 *
 * -DCQ_WAIT= and -DTCP_WAIT= choose how a program waits.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <assert.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <time.h>
#include <unistd.h>

enum wait { SPIN, YIELD, SLEEP, DEADLINE, COUNTED, BLOCK, POLL, EPOLL, SELECT };
#ifndef CQ_WAIT
#define CQ_WAIT SPIN
#endif
#ifndef TCP_WAIT
#define TCP_WAIT BLOCK
#endif
#ifndef FIXED
#define FIXED 0
#endif
#define DEADLINE_SECONDS 10
#ifndef MOST_POLLS
#define MOST_POLLS 100000000
#endif

static inline int socket_ready(int fd)
{
    assert(fd >= 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (TCP_WAIT != BLOCK)
        fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
    return fd;
}

static inline int serve(int port)
{
    struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(port) };
    int listener = socket(AF_INET, SOCK_STREAM, IPPROTO_TCP);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    assert(!bind(listener, (struct sockaddr *)&any, sizeof any) && !listen(listener, 8));
    int fd = accept(listener, NULL, NULL);
    close(listener);
    return socket_ready(fd);
}

static inline int dial(const char *name, int port)
{
    struct hostent *host = gethostbyname(name);
    assert(host);
    struct sockaddr_in to = { .sin_family = AF_INET, .sin_port = htons(port) };
    memcpy(&to.sin_addr, host->h_addr, host->h_length);
    for (;;) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(fd, (struct sockaddr *)&to, sizeof to) == 0)
            return socket_ready(fd);
        assert(errno == ECONNREFUSED);
        close(fd);
        usleep(100000);
    }
}

static inline void put(int fd, const void *bytes, ssize_t length) { assert(write(fd, bytes, length) == length); }

static inline void get(int fd, void *bytes, size_t length)
{
    while (length) {
        ssize_t got = read(fd, bytes, length);
        if (got > 0) {
            bytes = (char *)bytes + got;
            length -= got;
            continue;
        }
        assert(got < 0 && errno == EAGAIN);
        if (TCP_WAIT == SELECT) {
            fd_set readable;
            FD_ZERO(&readable);
            FD_SET(fd, &readable);
            select(fd + 1, &readable, NULL, NULL, &(struct timeval){ .tv_sec = 1 });
        } else if (TCP_WAIT == POLL) {
            poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1);
        }
    }
}

static inline void meet(int fd)
{
    char token = 'Q';
    put(fd, &token, 1);
    get(fd, &token, 1);
}

struct peer {
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    int epoll;
    unsigned long remote;
    unsigned rkey;
};

static inline struct ibv_mr *pin(size_t length)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    assert(list && list[0]);
    struct ibv_context *context = ibv_open_device(list[0]);
    assert(context);
    void *memory;
    assert(!posix_memalign(&memory, sysconf(_SC_PAGESIZE), length));
    struct ibv_mr *mr = ibv_reg_mr(ibv_alloc_pd(context), memset(memory, 0, length), length,
                                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
    assert(mr);
    return mr;
}

/* An `mtu` of 0 means the port's. */
static inline struct peer *join(int fd, struct ibv_mr *mr, int depth, enum ibv_mtu mtu)
{
    struct peer *p = calloc(1, sizeof *p);
    p->mr = mr;
    p->channel = ibv_create_comp_channel(mr->context);
    p->cq = ibv_create_cq(mr->context, 4 * depth, p, p->channel, 0);
    assert(p->cq && !ibv_req_notify_cq(p->cq, 0));
    if (CQ_WAIT == EPOLL) {
        fcntl(p->channel->fd, F_SETFL, O_NONBLOCK);
        p->epoll = epoll_create1(EPOLL_CLOEXEC);
        assert(!epoll_ctl(p->epoll, EPOLL_CTL_ADD, p->channel->fd, &(struct epoll_event){ .events = EPOLLIN | EPOLLET }));
    }
    p->qp = ibv_create_qp(mr->pd, &(struct ibv_qp_init_attr){
        .send_cq = p->cq, .recv_cq = p->cq, .cap = { depth, depth, 1, 1, 16 }, .qp_type = IBV_QPT_RC });
    assert(p->qp);

    struct ibv_port_attr port;
    union ibv_gid gid;
    assert(!ibv_query_port(mr->context, 1, &port) && !ibv_query_gid(mr->context, 1, 1, &gid));
    srand48(getpid() * time(NULL));
    unsigned psn = lrand48() & 0xffffff;
    char line[128] = "", gid_text[INET6_ADDRSTRLEN];
    sprintf(line, "%x %x %lx %x %s", p->qp->qp_num, psn, (unsigned long)mr->addr, mr->rkey,
            inet_ntop(AF_INET6, &gid, gid_text, sizeof gid_text));
    put(fd, line, sizeof line);
    get(fd, line, sizeof line);

    struct ibv_qp_attr a = {
        .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE, .port_num = 1,
        .path_mtu = mtu ? mtu : port.active_mtu, .sq_psn = psn, .max_rd_atomic = 1, .max_dest_rd_atomic = 1,
        .min_rnr_timer = 0x12, .timeout = 0x12, .retry_cnt = 6, .rnr_retry = 7,
        .ah_attr = { .is_global = 1, .port_num = 1, .grh = { .sgid_index = 1, .hop_limit = 1 } },
    };
    assert(sscanf(line, "%x %x %lx %x %45s", &a.dest_qp_num, &a.rq_psn, &p->remote, &p->rkey, gid_text) == 5);
    inet_pton(AF_INET6, gid_text, &a.ah_attr.grh.dgid);
    const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
    };
    for (a.qp_state = IBV_QPS_INIT; a.qp_state <= IBV_QPS_RTS; a.qp_state++)
        assert(!ibv_modify_qp(p->qp, &a, IBV_QP_STATE | masks[a.qp_state]));
    meet(fd);
    return p;
}

/* The same offset serves on both sides. */
static inline void submit(struct peer *p, enum ibv_wr_opcode opcode, uint64_t id, size_t at, uint32_t length, int flags)
{
    struct ibv_sge sge = { .addr = (uintptr_t)p->mr->addr + at, .length = length, .lkey = p->mr->lkey };
    struct ibv_send_wr wr, *bad;
    wr.wr_id = id;
    wr.next = NULL;
    wr.sg_list = &sge;
    wr.num_sge = 1;
    wr.opcode = opcode;
    wr.send_flags = flags;
    wr.imm_data = htonl(length);
    wr.wr.rdma.remote_addr = p->remote + at;
    wr.wr.rdma.rkey = p->rkey;
    assert(!ibv_post_send(p->qp, &wr, &bad));
}

static inline void expect(struct peer *p, uint64_t id, size_t at, uint32_t length)
{
    struct ibv_sge sge = { .addr = (uintptr_t)p->mr->addr + at, .length = length, .lkey = p->mr->lkey };
    struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 }, *bad;
    assert(!ibv_post_recv(p->qp, &wr, &bad));
}

static inline double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static inline void await_event(struct peer *p)
{
    if (CQ_WAIT == POLL && poll(&(struct pollfd){ .fd = p->channel->fd, .events = POLLIN }, 1, 500) == 0)
        return;
    if (CQ_WAIT == EPOLL)
        assert(epoll_wait(p->epoll, &(struct epoll_event){0}, 1, -1) == 1);
    struct ibv_cq *cq;
    void *context;
    while (ibv_get_cq_event(p->channel, &cq, &context) == 0) {
        assert(context == p);
        ibv_ack_cq_events(cq, 1);
        if (CQ_WAIT != EPOLL)
            break;
    }
    assert(!ibv_req_notify_cq(p->cq, 0));
}

/* Waits for up to `most` completions, good or bad. */
static inline int reap(struct peer *p, struct ibv_wc *wc, int most)
{
    double start = CQ_WAIT == DEADLINE ? seconds() : 0;
    for (long polls = 0;; polls++) {
        int got = ibv_poll_cq(p->cq, most, wc);
        assert(got >= 0);
        if (got)
            return got;
        switch (CQ_WAIT) {
        case YIELD: sched_yield(); break;
        case SLEEP: usleep(50); break;
        case DEADLINE: assert(seconds() - start < DEADLINE_SECONDS); break;
        case COUNTED: assert(polls < MOST_POLLS); break;
        case BLOCK: case POLL: case EPOLL: await_event(p); break;
        default: break;
        }
    }
}

static inline struct ibv_wc reap_success(struct peer *p)
{
    struct ibv_wc wc;
    reap(p, &wc, 1);
    if (wc.status) {
        printf("work request failed: %s\n", ibv_wc_status_str(wc.status));
        exit(EXIT_FAILURE);
    }
    return wc;
}
