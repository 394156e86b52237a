/* `observer HABIT [SERVER]`: twenty RC round trips, saying what goes wrong on the way. With the
 * habit "careful" it is correct under any fault; each other habit changes one thing. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "connect.h"

enum { ROUNDS = 20, PATIENCE_MS = 5000 };

static const char *habit;
static struct connection c;
static struct { uint64_t out, in; char bulk[4096]; } memory;
static int sent, received;

static bool is(const char *name) { return strcmp(habit, name) == 0; }

static long now_ms(void)
{
    struct timespec time;
    CHECK(clock_gettime(CLOCK_MONOTONIC, &time) == 0);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void print_port(void)
{
    struct ibv_port_attr port;
    union ibv_gid gid;
    if (ibv_query_port(c.qp->context, NIC_PORT, &port) || ibv_query_gid(c.qp->context, NIC_PORT, 2, &gid)) {
        printf("the port does not answer\n");
        return;
    }
    char state[32] = "";
    FILE *file = fopen("/sys/class/infiniband/mlx5_0/ports/1/state", "r");
    CHECK(file && fgets(state, sizeof state, file) && fclose(file) == 0);
    printf("state %d, GID 2 is %s, sysfs %s", port.state, gid.raw[15] ? "set" : "empty", state);
}

static void print_events(void)
{
    struct ibv_async_event event;
    while (ibv_get_async_event(c.qp->context, &event) == 0) {
        printf("event %d: ", event.event_type);
        print_port();
        ibv_ack_async_event(&event);
    }
}

static void on_error(const struct ibv_wc *wc)
{
    print_events();
    if (is("aborts"))
        abort();
    if (!is("reposts"))
        FAIL("status %d", wc->status);
    post_recv(&c, 0, &memory.in, sizeof memory.in);
}

static void wait_for(const int *count, int goal)
{
    long deadline = now_ms() + PATIENCE_MS;
    for (int pause = 10; *count < goal;) {
        struct ibv_wc wc;
        if (ibv_poll_cq(c.cq, 1, &wc) == 0) {
            if (now_ms() > deadline && !is("waits"))
                FAIL("timed out");
            usleep(pause += pause / 4 * (pause < 100000));
            print_events();
        } else if (wc.status != IBV_WC_SUCCESS) {
            on_error(&wc);
        } else {
            ++*(wc.opcode == IBV_WC_RECV ? &received : &sent);
        }
    }
}

static void send_round(int round)
{
    memory.out = round;
    post_send(&c, IBV_WR_SEND, 0, &memory.out, sizeof memory.out, 0);
    wait_for(&sent, round);
}

static int meet(const char *server)
{
    struct sockaddr_in first_host = { AF_INET, htons(7471), { htonl(0xc6120001) }, { 0 } };
    while (server && is("insists")) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(fd, (struct sockaddr *)&first_host, sizeof first_host) == 0)
            return fd;
        close(fd);
        usleep(1000);
    }
    return tcp_open(server);
}

int main(int argc, char **argv)
{
    const char *server = argc > 2 ? argv[2] : NULL;
    habit = argv[1];
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("started as process %d\n", getpid());
    long start = now_ms();
    struct ibv_mr *mr = register_memory(open_nic(0), &memory, sizeof memory);
    CHECK(fcntl(mr->context->async_fd, F_SETFL, O_NONBLOCK) == 0);
    int tcp = meet(server);
    c = connect_to_peer(tcp, mr, 4, 4);
    post_recv(&c, 0, &memory.in, sizeof memory.in);
    tcp_barrier(tcp);
    if (is("bulk") && server) {
        post_send(&c, IBV_WR_RDMA_WRITE, 0, memory.bulk, sizeof memory.bulk, 16);
        wait_for_completion(&c);
    }
    for (int round = 1; round <= ROUNDS; round++) {
        if (server)
            send_round(round);
        wait_for(&received, round);
        if (memory.in != (uint64_t)round)
            abort();
        post_recv(&c, 0, &memory.in, sizeof memory.in);
        if (!server)
            send_round(round);
    }
    if (is("keeps-alive"))
        CHECK(setsockopt(tcp, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)) == 0);
    if (is("keeps-alive") || is("listens"))
        exit(read(tcp, &(char){0}, 1) < 0);
    while (is("chatters"))
        usleep(write(tcp, "!", 1) == 1 ? 1000 : 1);
    while (is("rereads") && read(tcp, &(char){0}, 1) < 1)
        continue;
    tcp_barrier(tcp);
    print_events();
    printf("done after %ld ms\n", now_ms() - start);
}
