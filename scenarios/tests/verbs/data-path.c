/* Posting and polling: the log, the windows and the slow path behind them. */
#include "loopback.h"
#include <pthread.h>
#include <time.h>

/* More requests than the log holds, in one list, and more completions than a window holds. */
static void long_lists(void)
{
    enum { COUNT = 3000 };
    static struct ibv_recv_wr receives[COUNT];
    static struct ibv_send_wr sends[COUNT];
    static struct ibv_wc wc[2 * COUNT + 1];
    struct ibv_qp_cap cap = depth(COUNT);
    struct connection c = loopback(&cap, NULL);
    struct ibv_sge sge = { (uintptr_t)memory, 8, mr->lkey };
    for (int i = 0; i < COUNT; i++) {
        bool is_last = i == COUNT - 1;
        receives[i] = (struct ibv_recv_wr){ i, is_last ? NULL : &receives[i + 1], &sge, 1 };
        sends[i] = (struct ibv_send_wr){
            .wr_id = i, .next = is_last ? NULL : &sends[i + 1], .opcode = IBV_WR_SEND_WITH_IMM,
            .send_flags = IBV_SEND_SIGNALED, .imm_data = i,
        };
    }
    CHECK(ibv_post_recv(c.qp, receives, &(struct ibv_recv_wr *){0}) == 0);
    CHECK(ibv_post_send(c.qp, sends, &(struct ibv_send_wr *){0}) == 0);
    sleep(30);
    CHECK(ibv_poll_cq(c.cq, 2 * COUNT + 1, wc) == 2 * COUNT);
    uint64_t next[2] = { 0, 0 };
    for (int i = 0; i < 2 * COUNT; i++) {
        bool is_receive = wc[i].opcode == IBV_WC_RECV;
        CHECK(wc[i].status == IBV_WC_SUCCESS && wc[i].wr_id == next[is_receive]++);
        CHECK(!is_receive || wc[i].imm_data == wc[i].wr_id);
    }
}

/* POST-1, POST-2, CAP-5: a list stops at the request that does not fit. */
static void full_queue(void)
{
    struct ibv_qp_cap cap = depth(4);
    struct connection c = loopback(&cap, NULL);
    struct ibv_recv_wr *bad, list[6];
    CHECK(cap.max_recv_wr == 4);
    for (int i = 0; i < 6; i++)
        list[i] = (struct ibv_recv_wr){ .wr_id = i, .next = i < 5 ? &list[i + 1] : NULL };
    CHECK(ibv_post_recv(c.qp, list, &bad) == ENOMEM && bad == &list[4]);
    for (int round = 0; round < 50; round++) {
        post_send(&c, IBV_WR_SEND, 0, NULL, 0, 0);
        usleep(100000);
        CHECK(ibv_post_recv(c.qp, &list[5], &bad) == ENOMEM);
        wait_for_completion(&c);
        wait_for_completion(&c);
        CHECK(ibv_post_recv(c.qp, &list[5], &bad) == 0);
        CHECK(ibv_post_recv(c.qp, &list[5], &bad) == ENOMEM);
    }
}

/* POST-3, POST-4, POST-7: refused before the request's pointers are followed. */
static void oversize_requests(void)
{
    struct ibv_qp_cap cap = depth(4);
    struct connection c = loopback(&cap, NULL);
    struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_SEND, .sg_list = (void *)8, .num_sge = 1 << 30 };
    int unfit = ibv_post_send(c.qp, &wr, &bad);
    CHECK((unfit == EINVAL || unfit == ENOMEM) && bad == &wr);
    wr.send_flags = IBV_SEND_INLINE;
    CHECK(ibv_post_send(c.qp, &wr, &bad) == unfit);
    struct ibv_sge sge = { 8, cap.max_inline_data + 1, 0 };
    wr.sg_list = &sge, wr.num_sge = 1;
    CHECK(ibv_post_send(c.qp, &wr, &bad) == unfit);
    sge.length = UINT32_MAX;
    CHECK(ibv_post_send(c.qp, &wr, &bad) == unfit);
    CHECK(ibv_post_send(c.qp, &(struct ibv_send_wr){ .opcode = 77 }, &bad) == EINVAL);
    struct ibv_recv_wr receive = { .sg_list = (void *)8, .num_sge = 1000 };
    CHECK(ibv_post_recv(c.qp, &receive, &(struct ibv_recv_wr *){0}) == EINVAL);
    post_send(&c, IBV_WR_RDMA_WRITE, 7, memory, 1, 1);
    CHECK(wait_for_completion(&c).wr_id == 7);
}

/* BUF-3, OK-12: inline data is gathered at the post, and unselected fields may be garbage. */
static void inline_data(void)
{
    struct ibv_qp_cap cap = { 4, 4, 2, 1, 32 };
    struct connection c = loopback(&cap, NULL);
    char first[] = "hello, ", second[] = "world";
    struct ibv_sge sges[] = { { (uintptr_t)first, 7, 0xbad }, { (uintptr_t)second, 6, 0xbad } };
    struct ibv_send_wr wr;
    memset(&wr, 0xa5, sizeof wr);
    wr.next = NULL, wr.sg_list = sges, wr.num_sge = 2, wr.opcode = IBV_WR_SEND, wr.send_flags = IBV_SEND_INLINE;
    post_recv(&c, 1, memory, 64);
    CHECK(ibv_post_send(c.qp, &wr, &(struct ibv_send_wr *){0}) == 0);
    *(volatile char *)first = *(volatile char *)second = '?';
    CHECK(wait_for_completion(&c).byte_len == 13 && strcmp(memory, "hello, world") == 0);
}

/* ERR-18, ERR-19, for the mlx5 profile. */
static void untouched_fields(void)
{
    struct ibv_qp_cap cap = depth(4);
    struct connection c = loopback(&cap, NULL);
    post_send(&c, IBV_WR_RDMA_WRITE, 1, memory, 8, 64);
    sleep(30);
    post_send(&c, IBV_WR_RDMA_WRITE, 2, memory + sizeof memory, 8, 0);
    sleep(30);
    struct ibv_wc wc[2];
    memset(wc, 0x11, sizeof wc);
    CHECK(ibv_poll_cq(c.cq, 2, wc) == 2);
    CHECK(wc[0].opcode == IBV_WC_RDMA_WRITE && wc[0].byte_len == 0x11111111 && wc[0].vendor_err == 0x11111111);
    CHECK(wc[1].status == IBV_WC_LOC_PROT_ERR && wc[1].vendor_err == 0x53 && wc[1].wc_flags == 0);
    CHECK((int)wc[1].opcode == 0x11111111 && wc[1].byte_len == 0x11111111);
}

enum { THREADS = 3, POSTS_EACH = 100 };
static int completions_seen[THREADS * POSTS_EACH], completed, threads_started;

static void *post_and_poll(void *connection)
{
    struct connection *c = connection;
    int next = __sync_fetch_and_add(&threads_started, 1) * POSTS_EACH, end = next + POSTS_EACH;
    while (__sync_fetch_and_add(&completed, 0) < THREADS * POSTS_EACH) {
        struct ibv_send_wr *bad, wr = { .wr_id = next, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED };
        int refusal = next < end ? ibv_post_send(c->qp, &wr, &bad) : ENOMEM;
        CHECK(refusal == 0 || refusal == ENOMEM);
        next += refusal == 0;
        struct ibv_wc wc;
        if (ibv_poll_cq(c->cq, 1, &wc) == 1) {
            CHECK(wc.status == IBV_WC_SUCCESS && completions_seen[wc.wr_id]++ == 0);
            __sync_fetch_and_add(&completed, 1);
        }
    }
    return NULL;
}

/* OK-4, OK-11: threads share one small queue, and retry when it is full. */
static void shared_queue(void)
{
    struct ibv_qp_cap cap = depth(4);
    struct connection c = loopback(&cap, NULL);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, post_and_poll, &c) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

/* Fills all that the library shares with the supervisor with noise, over and over. */
static void scribble(void)
{
    struct ibv_qp_cap cap = depth(4);
    loopback(&cap, NULL);
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    do
        CHECK(fgets(line, sizeof line, maps));
    while (!strstr(line, "rdmasim-arena"));
    volatile uint32_t *log = (void *)(strtoull(line, NULL, 16) + 4096);
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < 18000; i++)
            log[i] = rand() % 4 ? rand() % 8 : rand() % 2 ? rand() % 20 * 8 : rand();
        log[0] = round % 2 ? 4000 : rand();
        log[3] = 16 + rand() % 20 * 8;
        usleep(10);
    }
    exit(1);
}

static long now_micros(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* A macro, so that each use is a loop of its own. */
#define TIME_EMPTY_POLLS(c, count) \
    ({ \
        long start = now_micros(); \
        post_send(&c, IBV_WR_RDMA_WRITE, 0, memory, 8, 64); \
        wait_for_completion(&c); \
        for (int polls = 0; polls < count; polls++) \
            CHECK(ibv_poll_cq(c.cq, 1, &(struct ibv_wc){ 0 }) == 0); \
        now_micros() - start; \
    })

/* A loop sleeps through a wait that it has put up with before, which no count of polls may notice. */
static void counted_polls(void)
{
    struct ibv_qp_cap cap = depth(4);
    struct connection c = loopback(&cap, NULL);
    for (volatile int round = 0; round < 4; round++) {
        long many = TIME_EMPTY_POLLS(c, 20000), few = TIME_EMPTY_POLLS(c, 600);
        CHECK(many > 1800 && many < 2500);
        CHECK(few > 40 && few < 80);
    }
}

MAIN(CASE(counted_polls), CASE(long_lists), CASE(full_queue), CASE(oversize_requests), CASE(inline_data), CASE(untouched_fields),
     CASE(shared_queue), CASE(scribble))
