/*
 * A client closes its connection while a worker thread is still at work on it.
 *
 * By default the worker may be about to post when its QP is destroyed. With -DFREED_REQUESTS the
 * requests are freed before the worker has polled their flushed completions (FL-1).
 * The fix: join the worker first.
 */
#include <pthread.h>
#include <stdatomic.h>

#include "common.h"

enum { DEPTH = 8 };

static char block[512];
static struct connection c;

#ifdef FREED_REQUESTS
static struct request { void (*finish)(struct request *); } *requests[DEPTH];
static int finished;

static void finish(struct request *request)
{
    (void)request;
    finished++;
}

static void start(void)
{
    for (int i = 0; i < DEPTH; i++) {
        CHECK(requests[i] = malloc(sizeof *requests[i]));
        requests[i]->finish = finish;
        post_recv(&c, (uintptr_t)requests[i], NULL, 0);
    }
}

static void *work(void *unused)
{
    for (struct ibv_wc wc; finished < DEPTH;) {
        if (ibv_poll_cq(c.cq, 1, &wc) == 1) {
            struct request *request = (struct request *)(uintptr_t)wc.wr_id;
            request->finish(request);
        }
    }
    return unused;
}

static void stop(pthread_t worker)
{
    CHECK(ibv_modify_qp(c.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE) == 0);
    usleep(100);
    if (FIXED)
        pthread_join(worker, NULL);
    for (int i = 0; i < DEPTH; i++)
        free(requests[i]);
    if (!FIXED)
        pthread_join(worker, NULL);
    CHECK(ibv_destroy_qp(c.qp) == 0);
}
#else
static atomic_bool is_closing;

static void start(void) {}

static void *work(void *unused)
{
    for (int outstanding = 0; !is_closing;) {
        struct ibv_wc wc;
        outstanding -= ibv_poll_cq(c.cq, 1, &wc);
        if (outstanding < DEPTH) {
            post_send(&c, IBV_WR_RDMA_WRITE, 0, block, sizeof block, 0);
            outstanding++;
        }
    }
    return unused;
}

static void stop(pthread_t worker)
{
    is_closing = true;
    if (FIXED)
        pthread_join(worker, NULL);
    CHECK(ibv_destroy_qp(c.qp) == 0);
    if (!FIXED)
        pthread_join(worker, NULL);
}
#endif

int main(int argc, char **argv)
{
    int tcp = tcp_open(argv[1]);
    c = connect_to_peer(tcp, register_memory(open_nic(0), block, sizeof block), DEPTH, DEPTH);

    if (argc > 1) {
        pthread_t worker;
        start();
        CHECK(pthread_create(&worker, NULL, work, NULL) == 0);
        usleep(100);
        stop(worker);
    }

    tcp_barrier(tcp);
    return 0;
}
