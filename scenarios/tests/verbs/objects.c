/* Events, their acknowledgement, registration, and the lifetime of objects. */
#define _GNU_SOURCE
#include "loopback.h"
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

static struct ibv_comp_channel *channel;

static bool is_readable(int fd, int timeout) { return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, timeout) == 1; }

static struct connection with_channel(void)
{
    struct ibv_qp_cap cap = depth(4);
    CHECK(channel || (channel = ibv_create_comp_channel(pd->context)));
    return loopback(&cap, channel);
}

static void raise_event(struct connection *c)
{
    CHECK(ibv_req_notify_cq(c->cq, 0) == 0);
    post_send(c, IBV_WR_RDMA_WRITE, 0, NULL, 0, 0);
    wait_for_completion(c);
}

static void fetch_event(struct connection *c)
{
    struct ibv_cq *cq;
    void *context;
    CHECK(ibv_get_cq_event(channel, &cq, &context) == 0 && cq == c->cq && context == memory);
}

/* CQ-9: readable exactly while events are queued. */
static void channel_readiness(void)
{
    struct connection a = with_channel(), b = with_channel();
    CHECK(fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0 && !is_readable(channel->fd, 0));
    CHECK(ibv_get_cq_event(channel, &(struct ibv_cq *){0}, &(void *){0}) == -1 && errno == EAGAIN);
    raise_event(&a);
    CHECK(is_readable(channel->fd, -1));
    raise_event(&b);
    usleep(1000); /* An event may lag its completion. */
    fetch_event(&a);
    CHECK(is_readable(channel->fd, 0));
    CHECK(ibv_destroy_comp_channel(channel) == EBUSY);
    close_connection(&b);
    CHECK(!is_readable(channel->fd, 0));
    ibv_ack_cq_events(a.cq, 1);
    close_connection(&a);
    int fd = channel->fd;
    CHECK(ibv_destroy_comp_channel(channel) == 0 && fcntl(fd, F_GETFD) == -1);
}

static void *wait_in_vain(void *on)
{
    CHECK(ibv_get_cq_event(on, &(struct ibv_cq *){0}, &(void *){0}) == -1 && errno == EIO);
    return NULL;
}

/* CQ-9: destroying a channel ends no wait on it, and closing its device does. */
static void closed_under_a_waiter(void)
{
    struct ibv_context *context = open_nic(0)->context;
    struct ibv_comp_channel *destroyed = ibv_create_comp_channel(context), *kept = ibv_create_comp_channel(context);
    struct pollfd fds[] = { { kept->fd, POLLIN | POLLOUT, 0 }, { context->async_fd, POLLIN | POLLOUT, 0 } };
    CHECK(poll(fds, 2, 0) == 0);
    pthread_t waiter;
    CHECK(pthread_create(&waiter, NULL, wait_in_vain, destroyed) == 0);
    sleep(1);
    CHECK(ibv_destroy_comp_channel(destroyed) == 0);
    sleep(1);
    CHECK(pthread_tryjoin_np(waiter, NULL) == EBUSY);
    CHECK(ibv_close_device(context) == 0 && pthread_join(waiter, NULL) == 0);
    CHECK(poll(fds, 1, 0) == 1 && fds[0].revents & POLLERR);
}

static bool was_acknowledged;

static void *acknowledge_late(void *cq)
{
    sleep(1);
    was_acknowledged = true;
    ibv_ack_cq_events(cq, 1);
    return NULL;
}

/* CQ-8 */
static void late_ack(void)
{
    struct connection c = with_channel();
    raise_event(&c);
    fetch_event(&c);
    CHECK(pthread_create(&(pthread_t){0}, NULL, acknowledge_late, c.cq) == 0);
    close_connection(&c);
    CHECK(was_acknowledged);
}

static void missing_ack(void)
{
    struct connection c = with_channel();
    raise_event(&c);
    fetch_event(&c);
    close_connection(&c);
}

static void surplus_ack(void)
{
    struct connection c = with_channel();
    ibv_ack_cq_events(c.cq, 2);
    close_connection(&c);
}

static void unarmed_wait(void)
{
    struct connection c = with_channel();
    post_send(&c, IBV_WR_RDMA_WRITE, 0, NULL, 0, 0);
    fetch_event(&c);
}

/* A WRITE past the end of the peer's region, which the peer learns of only by an event (ERR-9). */
static struct ibv_async_event access_error(struct connection *target)
{
    struct connection c = create_connection(mr, 1, 1);
    *target = create_connection(mr, 1, 1);
    c.peer = target->self, target->peer = c.self;
    make_ready(&c, IBV_MTU_1024);
    make_ready(target, IBV_MTU_1024);
    CHECK(!is_readable(pd->context->async_fd, 0));
    post_send(&c, IBV_WR_RDMA_WRITE, 0, memory, 8, sizeof memory);
    struct ibv_async_event event;
    CHECK(is_readable(pd->context->async_fd, -1) && ibv_get_async_event(pd->context, &event) == 0);
    CHECK(event.event_type == IBV_EVENT_QP_ACCESS_ERR && event.element.qp == target->qp);
    CHECK(!is_readable(pd->context->async_fd, 0));
    return event;
}

/* AE-1, AE-2 */
static void async_event(void)
{
    struct connection target;
    struct ibv_async_event event = access_error(&target);
    ibv_ack_async_event(&event);
    close_connection(&target);
}

static void missing_async_ack(void)
{
    struct connection target;
    access_error(&target);
    close_connection(&target);
}

/* MR-4 */
static void registration(void)
{
    size_t page = 4096, huge = (size_t)64 << 30;
    char *pages = mmap(NULL, 5 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + page, page, PROT_READ) == 0 && munmap(pages + 2 * page, page) == 0);
    CHECK(mprotect(pages + 4 * page, page, PROT_NONE) == 0);
    CHECK(ibv_reg_mr(pd, pages, page, ACCESS) && ibv_reg_mr(pd, pages, 2 * page, IBV_ACCESS_REMOTE_READ));
    CHECK(!ibv_reg_mr(pd, pages, page + 1, IBV_ACCESS_LOCAL_WRITE) && errno == EFAULT);
    CHECK(!ibv_reg_mr(pd, pages, 4 * page, 0) && errno == EFAULT);
    CHECK(!ibv_reg_mr(pd, pages + 4 * page, 1, 0) && errno == EFAULT);
    CHECK(!ibv_reg_mr(pd, NULL, 1, 0) && errno == EFAULT);
    CHECK(!ibv_reg_mr(pd, pages, SIZE_MAX, 0) && errno == EINVAL);
    char *vast = mmap(NULL, huge, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(vast != MAP_FAILED && ibv_reg_mr(pd, vast, huge, ACCESS));
}

/* A handle or pointer that names nothing is refused, and nothing else is harmed. */
static void wild_handles(void)
{
    struct ibv_qp_cap cap = depth(4);
    struct connection c = loopback(&cap, NULL);
    uint32_t wild[] = { 0, mr->handle, 1000, UINT32_MAX };
    for (int i = 0; i < 4; i++) {
        struct ibv_pd fake_pd = { pd->context, wild[i] };
        struct ibv_qp fake_qp = *c.qp;
        fake_qp.handle = wild[i];
        CHECK(!ibv_reg_mr(&fake_pd, memory, 1, 0) && errno == EINVAL);
        CHECK(ibv_modify_qp(&fake_qp, &(struct ibv_qp_attr){0}, IBV_QP_STATE) == EINVAL);
    }
    CHECK(ibv_query_device(pd->context, (void *)8) == EFAULT);
    CHECK(!ibv_create_ah(pd, (void *)8) && errno == EFAULT);
    CHECK(!ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .qp_type = IBV_QPT_RC, .cap = cap }) && errno == EINVAL);
    CHECK(!ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .send_cq = c.cq, .recv_cq = c.cq, .cap = cap }) && errno == EINVAL);
    CHECK(!ibv_create_cq(pd->context, -1, NULL, NULL, 0) && errno == EINVAL);
    CHECK(!ibv_create_cq(pd->context, 1, NULL, NULL, -1) && errno == EINVAL);
    CHECK(ibv_dealloc_pd(pd) == EBUSY && ibv_destroy_cq(c.cq) == EBUSY);
    post_send(&c, IBV_WR_RDMA_WRITE, 7, memory, 1, 1);
    CHECK(wait_for_completion(&c).wr_id == 7);
}

/* A child that closes its copy of the device, or exits, leaves the parent's objects alone. */
static void forked_child(void)
{
    struct ibv_qp_cap cap = depth(4);
    struct connection c = loopback(&cap, NULL);
    int status;
    if (fork() == 0)
        _exit(ibv_close_device(pd->context));
    CHECK(wait(&status) > 0 && status == 0);
    strcpy(memory, "parent");
    post_recv(&c, 1, memory + 64, 64);
    post_send(&c, IBV_WR_SEND, 2, memory, 7, 0);
    wait_for_completion(&c);
    wait_for_completion(&c);
    CHECK(strcmp(memory + 64, "parent") == 0);
}

/* Closing a device destroys its QPs, so their peers get no answer (ERR-7). */
static void closed_device(void)
{
    struct ibv_pd *other = open_nic(0);
    struct connection c = create_connection(mr, 1, 1);
    struct connection target = create_connection(register_memory(other, memory, sizeof memory), 1, 1);
    c.peer = target.self, target.peer = c.self;
    make_ready(&c, IBV_MTU_1024);
    make_ready(&target, IBV_MTU_1024);
    CHECK(ibv_close_device(other->context) == 0);
    post_send(&c, IBV_WR_RDMA_WRITE, 0, memory, 8, 8);
    wait_for_completion(&c);
}

MAIN(CASE(channel_readiness), CASE(late_ack), CASE(missing_ack), CASE(surplus_ack), CASE(unarmed_wait),
     CASE(async_event), CASE(missing_async_ack), CASE(registration), CASE(wild_handles), CASE(forked_child),
     CASE(closed_device), CASE(closed_under_a_waiter))
