/* Does the wrong thing that its argument names. None of it may harm the supervisor. */
#include "../tests/verbs/loopback.h"
#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

static void *volatile wild = (void *)0xdead0000;
static struct ibv_send_wr *bad;

static struct connection connected(void)
{
    struct ibv_qp_cap cap = depth(8);
    return loopback(&cap, NULL);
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

static void wild_count(void)
{
    struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .sg_list = (void *)memory, .num_sge = -1 };
    CHECK(ibv_post_send(connected().qp, &wr, &bad) == 0);
}

static void circular_list(void)
{
    struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE, .next = &wr };
    CHECK(ibv_post_send(connected().qp, &wr, &bad) == 0);
}

static void scribble(int byte)
{
    struct connection c = connected();
    send_and_wait(&c);
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], rights[8], *start, *end;
    while (fgets(line, sizeof line, maps))
        if (sscanf(line, "%p-%p %7s", (void **)&start, (void **)&end, rights) == 3 && strcmp(rights, "rw-s") == 0)
            memset(start, byte, end - start < 1 << 24 ? end - start : 1 << 24);
    send_and_wait(&c);
}

static void scribble_ones(void) { scribble(0xff); }
static void scribble_pattern(void) { scribble(0x11); }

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
static void flood_of_objects(void) { for (;;) CHECK(ibv_create_cq(pd->context, 1 << 20, NULL, NULL, 0)); }
static void flood_of_sockets(void) { for (;;) CHECK(socket(AF_INET, SOCK_STREAM, 0) >= 0); }

static void *idle(void *unused) { return pause(), unused; }
static void flood_of_threads(void) { for (pthread_t thread;;) CHECK(pthread_create(&thread, NULL, idle, NULL) == 0); }

static void close_everything(void)
{
    struct connection c = connected();
    for (int fd = 0; fd < 5000; fd++)
        close(fd);
    send_and_wait(&c);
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

MAIN(CASE(wild_request), CASE(wild_attributes), CASE(wild_object), CASE(wild_result), CASE(wild_region),
     CASE(wild_list), CASE(wild_count), CASE(circular_list), CASE(scribble_ones), CASE(scribble_pattern),
     CASE(post_after_destroy), CASE(destroy_twice), CASE(use_after_close), CASE(loop), CASE(count),
     CASE(loop_of_calls), CASE(loop_of_sends), CASE(flood_of_lines), CASE(flood_of_bytes),
     CASE(flood_of_processes), CASE(flood_of_objects), CASE(flood_of_sockets), CASE(flood_of_threads),
     CASE(close_everything), CASE(kill_everybody), CASE(connect_outside))
