/* Addresses and event channels, on one host. SERVER is the host's own name. */
#include "cm.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

static struct rdma_cm_id *reusing(void) {
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    CHECK(!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &(int){1}, sizeof(int)));
    return id;
}

static void binding(void) {
    struct rdma_cm_id *first = new_id(RDMA_PS_TCP), *second = new_id(RDMA_PS_TCP);
    CHECK(!rdma_bind_addr(first, address(server_name, PORT)) && first->verbs);
    CHECK(rdma_get_peer_addr(first)->sa_family == AF_INET && !rdma_get_dst_port(first));
    FAILS(rdma_bind_addr(first, address(server_name, PORT + 1)), EINVAL);
    FAILS(rdma_resolve_route(first, TIMEOUT_MS), EINVAL);
    FAILS(rdma_disconnect(first), EINVAL);
    FAILS(rdma_bind_addr(second, address(server_name, PORT)), EADDRINUSE);
    FAILS(rdma_bind_addr(second, address("0.0.0.0", PORT)), EADDRNOTAVAIL);
    CHECK(!rdma_bind_addr(new_id(RDMA_PS_UDP), address(server_name, PORT)));
    CHECK(!rdma_bind_addr(second, address("127.0.0.1", 0)) && !second->verbs);
    CHECK(ntohs(rdma_get_src_port(second)) >= 32768);
    CHECK(!rdma_destroy_id(first));

    first = reusing(), second = reusing();
    CHECK(!rdma_bind_addr(first, address(server_name, PORT)));
    CHECK(!rdma_bind_addr(second, address(server_name, PORT)));
    FAILS(rdma_listen(first, 1), EADDRINUSE);
    CHECK(!rdma_destroy_id(second) && !rdma_listen(first, 1));
    FAILS(rdma_set_option(first, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(int){0}, sizeof(int)), EINVAL);
}

static struct rdma_cm_id *resolving(void) {
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    CHECK(!rdma_resolve_addr(id, NULL, address(server_name, PORT), TIMEOUT_MS));
    return id;
}

static void polling(void) {
    struct rdma_cm_event *event;
    CHECK(!fcntl(channel->fd, F_SETFL, O_NONBLOCK));
    FAILS(rdma_get_cm_event(channel, &event), EAGAIN);
    CHECK(!poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN | POLLOUT}, 1, 0));
    resolving();
    CHECK(has_event(channel, -1));
    FAILS(rdma_resolve_route(EXPECT(ADDR_RESOLVED, 0).id, 0), EINVAL);
    CHECK(!has_event(channel, 0));

    struct rdma_cm_id *id = resolving();
    CHECK(has_event(channel, -1) && !rdma_destroy_id(id) && !has_event(channel, 0));

    struct rdma_event_channel *other = rdma_create_event_channel();
    id = resolving();
    CHECK(has_event(channel, -1) && !rdma_migrate_id(id, other));
    CHECK(!has_event(channel, 0) && has_event(other, 0));
}

static void *wait_for_event(void *on) {
    struct rdma_cm_event *event;
    CHECK(rdma_get_cm_event(on, &event) == -1 && errno == EINTR);
    return NULL;
}

static pthread_t waiter(void) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, wait_for_event, channel));
    sleep(1);
    return thread;
}

static void do_nothing(int signal) {
    (void)signal;
}

static void interrupting(void) {
    void *result;
    CHECK(!sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL));
    pthread_t thread = waiter();
    CHECK(!pthread_kill(thread, SIGUSR1) && !pthread_join(thread, &result) && !result);
    thread = waiter();
    CHECK(!pthread_cancel(thread) && !pthread_join(thread, &result) && result == PTHREAD_CANCELED);

    /* A blocked call keeps its file, and so its ids, until it ends. */
    listener(RDMA_PS_TCP);
    thread = waiter();
    CHECK(!close(channel->fd));
    sleep(1);
    CHECK(channel = rdma_create_event_channel());
    FAILS(rdma_bind_addr(new_id(RDMA_PS_TCP), address("0.0.0.0", PORT)), EADDRNOTAVAIL);
    CHECK(!pthread_kill(thread, SIGUSR1) && !pthread_join(thread, NULL));
    listener(RDMA_PS_TCP);
}

static void forking(void) {
    int status;
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    if (!fork()) {
        FAILS(rdma_bind_addr(id, address("0.0.0.0", PORT)), EACCES);
        CHECK(channel = rdma_create_event_channel());
        listener(RDMA_PS_TCP);
        _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0 && !rdma_bind_addr(id, address("0.0.0.0", PORT + 1)));
}

static void resolve(void) {
    routed(RDMA_PS_TCP, PORT);
}

int main(int argc, char **argv) {
    static const struct test tests[] = {
        {"binding", NULL, binding},
        {"polling", NULL, polling},
        {"interrupting", NULL, interrupting},
        {"forking", NULL, forking},
        {"resolve", NULL, resolve},
        {0},
    };
    return run(tests, argc, argv);
}
