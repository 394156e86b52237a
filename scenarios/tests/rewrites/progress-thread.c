/*
 * stale-tail: a progress thread takes a WRITE_WITH_IMM doorbell from a second QP and wakes the
 * consumer through a condition variable. Fixed, the doorbell follows the data on its QP.
 */
#include "peer.h"

enum { PUTS = 4, PUT = 32 << 10, DOORBELL = PUTS * PUT, ROUNDS = 3 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t rung = PTHREAD_COND_INITIALIZER;
static int rounds_ready;

static void *progress(void *doorbells)
{
    for (int round = 1; round <= ROUNDS; round++) {
        assert(reap_success(doorbells).opcode == IBV_WC_RECV_RDMA_WITH_IMM);
        pthread_mutex_lock(&lock);
        rounds_ready = round;
        pthread_cond_broadcast(&rung);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static int consume(int fd, struct peer *doorbells, const char *bytes)
{
    pthread_t thread;
    assert(!pthread_create(&thread, NULL, progress, doorbells));
    for (int round = 1; round <= ROUNDS; round++) {
        expect(doorbells, round, DOORBELL, 4);
        pthread_mutex_lock(&lock);
        while (rounds_ready < round)
            pthread_cond_wait(&rung, &lock);
        pthread_mutex_unlock(&lock);
        if (memchr(bytes, round - 1, DOORBELL)) {
            printf("round %d holds old bytes\n", round);
            return 3;
        }
        meet(fd);
    }
    return pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    struct ibv_mr *mr = pin(DOORBELL + 4);
    int fd = argc > 1 ? dial(argv[1], 13337) : serve(13337);
    struct peer *data = join(fd, mr, PUTS, 0), *control = join(fd, mr, 2, 0);
    struct peer *doorbells = FIXED ? data : control;
    if (argc == 1)
        return consume(fd, doorbells, mr->addr);

    for (int round = 1; round <= ROUNDS; round++) {
        memset(mr->addr, round, DOORBELL);
        for (int i = 0; i < PUTS; i++)
            submit(data, IBV_WR_RDMA_WRITE, i, i * PUT, PUT, IBV_SEND_SIGNALED);
        for (int i = 0; i < PUTS; i++)
            reap_success(data);
        submit(doorbells, IBV_WR_RDMA_WRITE_WITH_IMM, round, DOORBELL, 4, IBV_SEND_SIGNALED);
        reap_success(doorbells);
        meet(fd);
    }
}
