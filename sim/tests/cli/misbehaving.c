/* Does the wrong thing that its argument names. None of it may harm the supervisor. */
#include "connect.h"
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>

static char memory[1 << 16];
static struct ibv_pd *pd;
static void *volatile wild = (void *)0xdead0000;
static struct ibv_send_wr *bad;

static struct connection connected(void)
{
    struct connection c = create_connection(register_memory(pd, memory, sizeof memory), 8, 8);
    c.peer = c.self;
    make_ready(&c, IBV_MTU_1024);
    return c;
}

static void send_and_wait(struct connection *c)
{
    post_send(c, IBV_WR_RDMA_WRITE, 1, memory, 8, 64);
    CHECK(wait_for_completion(c).status == IBV_WC_SUCCESS);
}

static void wild_request(void) { ibv_post_send(connected().qp, wild, &bad); }
static void wild_attributes(void) { CHECK(ibv_modify_qp(connected().qp, wild, IBV_QP_STATE) == 0); }
static void wild_object(void) { CHECK(ibv_destroy_qp(wild) == 0); }
static void wild_result(void) { CHECK(ibv_query_device(pd->context, wild) == 0); }
static void wild_region(void) { CHECK(ibv_reg_mr(pd, wild, SIZE_MAX / 2, IBV_ACCESS_LOCAL_WRITE)); }

static void wild_list(void)
{
    struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .sg_list = wild, .num_sge = 1 };
    ibv_post_send(connected().qp, &wr, &bad);
}

static void circular_list(void)
{
    struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE, .next = &wr };
    CHECK(ibv_post_send(connected().qp, &wr, &bad) == 0);
}

/* The memory that the guest library shares with the supervisor, or its first 16 MiB. */
static char *find_rings(size_t *length)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], rights[8] = "", *start, *end;
    while (strcmp(rights, "rw-s") != 0)
        CHECK(fgets(line, sizeof line, maps) && sscanf(line, "%p-%p %7s", (void **)&start, (void **)&end, rights));
    *length = end - start < 1 << 24 ? end - start : 1 << 24;
    return start;
}

/* Between a post and the next call, when the supervisor has yet to read what was logged. */
static void scribble(void)
{
    size_t length;
    struct connection c = connected();
    char *rings = find_rings(&length);
    post_send(&c, IBV_WR_RDMA_WRITE, 1, memory, 8, 64);
    memset(rings, 0x11, length);
    wait_for_completion(&c);
}

/* Over the word by which a thread promises a call. */
static void scribble_and_loop(void)
{
    memset(find_rings(&(size_t){0}), 0x11, 128);
    for (;;) continue;
}

static void post_after_destroy(void)
{
    struct connection c = connected();
    CHECK(ibv_destroy_qp(c.qp) == 0);
    send_and_wait(&c);
}

static void destroy_twice(void)
{
    struct connection c = connected();
    CHECK(ibv_destroy_qp(c.qp) == 0);
    CHECK(ibv_destroy_qp(c.qp) == 0);
}

static void use_after_close(void)
{
    struct connection c = connected();
    CHECK(ibv_close_device(pd->context) == 0);
    send_and_wait(&c);
}

static void loop(void) { for (;;) continue; }
static void count(void) { for (volatile uint64_t rounds = 0;; rounds++) continue; }
static void loop_of_calls(void) { for (;;) getppid(); }
static void loop_of_sends(void) { for (struct connection c = connected();;) send_and_wait(&c); }
static void flood_of_lines(void) { for (;;) fputs("again\n", stderr); }
static void flood_of_bytes(void) { for (;;) fwrite(memory, 1, sizeof memory, stdout); }
static void flood_of_processes(void) { for (;;) fork(); }
static void flood_of_sockets(void) { for (;;) CHECK(socket(AF_INET, SOCK_STREAM, 0) >= 0); }

static void *idle(void *unused) { return pause(), unused; }
static void flood_of_threads(void) { for (pthread_t thread;;) CHECK(pthread_create(&thread, NULL, idle, NULL) == 0); }

/* As in sim/guest/protocol.rs. */
enum { CALL_SYSCALL = 1000, SPAWNED = 3 };
static void false_thread(void) { syscall(CALL_SYSCALL, SPAWNED, 0, 0, 0); }

static void close_everything(void)
{
    struct connection c = connected();
    for (int fd = 0; fd < 5000; fd++)
        close(fd);
    send_and_wait(&c);
}

static void close_by_range(void)
{
    closefrom(0);
    struct connection c = connected();
    send_and_wait(&c);
    exit(7);
}

static void kill_everybody(void)
{
    kill(getppid(), SIGKILL);
    kill(-1, SIGKILL);
    kill(0, SIGKILL);
}

static void connect_outside(void)
{
    /* An address that is reserved for documentation. */
    struct sockaddr_in address = { AF_INET, htons(80), { inet_addr("192.0.2.7") }, { 0 } };
    if (connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address) != 0)
        FAIL("connect: %s", strerror(errno));
}

/* Descendants that leave the session and ignore signals, while the run goes on. */
static void hide(void)
{
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    if (fork())
        loop_of_sends();
    setsid();
    fork();
    pause();
}

/* Each seed fails, once the real file "open" exists. */
static void fail_behind_gate(void)
{
    while (access("open", F_OK) != 0)
        ;
    struct connection c = connected();
    for (int i = 0; i < 20; i++)
        send_and_wait(&c);
    exit(1);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    pd = open_nic(0);
#define CASE(name) if (strcmp(argv[1], #name) == 0) return name(), 0;
    CASE(wild_request) CASE(wild_attributes) CASE(wild_object) CASE(wild_result) CASE(wild_region)
    CASE(wild_list) CASE(circular_list) CASE(scribble) CASE(post_after_destroy) CASE(destroy_twice)
    CASE(use_after_close) CASE(loop) CASE(count) CASE(loop_of_calls) CASE(loop_of_sends)
    CASE(flood_of_lines) CASE(flood_of_bytes) CASE(flood_of_processes) CASE(flood_of_sockets)
    CASE(flood_of_threads) CASE(close_everything) CASE(kill_everybody) CASE(connect_outside) CASE(hide)
    CASE(false_thread)
    CASE(scribble_and_loop) CASE(close_by_range) CASE(fail_behind_gate)
    FAIL("no case is called %s", argv[1]);
}
