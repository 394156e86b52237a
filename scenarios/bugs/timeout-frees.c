/*
 * A client gives up on a READ that is slow, and releases what the NIC still holds (MR-7, BUF-4).
 *
 * By default that is the request's region. With -DBUFFER it is a heap buffer and with -DMAPPING a
 * mapping, whose regions stay cached; with -DCONTEXT it is what `wr_id` points to.
 * The fix: release it when its completion comes, however late.
 */
#include <sys/mman.h>
#include <time.h>

#include "common.h"

enum { REQUESTS = 8, SIZE = 16 << 10, TIMEOUT_NS = 100 * 1000 };

static char table[SIZE];

struct request {
    void (*complete)(struct request *);
    struct ibv_mr *mr;
    char *buffer;
    bool is_done;
};

static void complete(struct request *request) { request->is_done = true; }

static struct request *start(struct connection c)
{
    struct request *request = malloc(sizeof *request);
    CHECK(request);
#ifdef MAPPING
    char *buffer = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#else
    char *buffer = malloc(SIZE);
#endif
    c.mr = register_memory(c.mr->pd, buffer, SIZE);
    *request = (struct request){ complete, c.mr, buffer, false };
    post_send(&c, IBV_WR_RDMA_READ, (uintptr_t)request, buffer, SIZE, 0);
    return request;
}

static void release(struct request *request)
{
#if defined BUFFER
    free(request->buffer);
#elif defined MAPPING
    CHECK(munmap(request->buffer, SIZE) == 0);
#elif defined CONTEXT
    free(request);
#else
    CHECK(ibv_dereg_mr(request->mr) == 0);
    free(request->buffer);
#endif
}

static long nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void dispatch(uint64_t wr_id)
{
    struct request *request = (struct request *)(uintptr_t)wr_id;
    request->complete(request);
}

static void client(struct connection *c)
{
    for (int i = 0; i < REQUESTS; i++) {
        struct request *request = start(*c);
        struct ibv_wc wc;
        for (long deadline = nanoseconds() + TIMEOUT_NS; !request->is_done && nanoseconds() < deadline;)
            if (ibv_poll_cq(c->cq, 1, &wc) == 1)
                dispatch(wc.wr_id);
        bool is_late = !request->is_done;
        if (!is_late || !FIXED)
            release(request);
        if (is_late) {
            while (ibv_poll_cq(c->cq, 1, &wc) == 0)
                continue;
            dispatch(wc.wr_id);
            if (FIXED)
                release(request);
        }
    }
}

int main(int argc, char **argv)
{
    int tcp = tcp_open(argv[1]);
    struct connection c = connect_to_peer(tcp, register_memory(open_nic(0), table, sizeof table), 1, 1);

    if (argc > 1)
        client(&c);

    close_together(tcp, &c);
    return 0;
}
