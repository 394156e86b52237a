/* One thread posts on each QP, and the main thread polls for all. */
#include "../tests/verbs/loopback.h"
#include <pthread.h>

enum { THREADS = 2, ROUNDS = 8 };

static struct connection links[THREADS];
static struct { int round; } requests[THREADS][ROUNDS];
static volatile int posts;
static bool is_racy;

static void *post_all(void *argument)
{
    long thread = (long)argument;
    if (is_racy)
        posts++;
    for (int round = 0; round < ROUNDS; round++) {
        requests[thread][round].round = round;
        post_send(&links[thread], IBV_WR_RDMA_WRITE, (uintptr_t)&requests[thread][round], memory, 8, 64);
    }
    return NULL;
}

static void share_nothing(void)
{
    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++)
        links[i] = loopback(&(struct ibv_qp_cap){ ROUNDS, 1, 1, 1, 0 }, NULL);
    for (long i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, post_all, (void *)i);
    for (int i = 0; i < THREADS * ROUNDS; i++)
        CHECK(*(int *)wait_for_completion(&links[i % THREADS]).wr_id == i / THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void share_a_counter(void)
{
    is_racy = true;
    share_nothing();
}

MAIN(CASE(share_nothing), CASE(share_a_counter))
