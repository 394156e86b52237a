/* OK-2: polling memory that a NIC writes, and READs that race with stores. */
#include "pair.h"
#include <stdatomic.h>

enum { ROUNDS = 3, FLAG = DEPTH };

static struct connection c;
static atomic_bool is_done;

static void poll_a_flag(int round)
{
    volatile char *flag = memory[FLAG];
    if (is_client) {
        memset(memory[0], round, SIZE);
        *flag = round;
        post_flagged(&c, IBV_WR_RDMA_WRITE, 0, memory[0], SIZE, 0);
        post_flagged(&c, IBV_WR_RDMA_READ, 0, memory[1], 1, 0);
        transfer(&c, IBV_WR_RDMA_WRITE, memory[FLAG], 1, FLAG * SIZE);
    } else {
        while (*flag != round)
            continue;
        consume(memory[0], SIZE, round);
    }
}

static void retry_on_a_checksum(int round)
{
    if (is_client) {
        memset(memory[2], round, SIZE);
        transfer(&c, IBV_WR_RDMA_WRITE, memory[2], SIZE, 2 * SIZE);
        tcp_notify(tcp);
    } else {
        tcp_wait(tcp);
        while (sum(memory[2], SIZE) != (unsigned)round * SIZE)
            usleep(100);
    }
}

static void *keep_storing(void *record)
{
    for (int version = 0; !is_done; version++) {
        produce(record, SIZE, version);
        usleep(30);
    }
    return NULL;
}

/* Unfenced SENDs go along with the READs, which accept any whole version. */
static void read_while_stored(void)
{
    pthread_t thread;
    if (is_client) {
        for (int round = 0; round < ROUNDS; round++) {
            post_send(&c, IBV_WR_RDMA_READ, 0, memory[3], SIZE, 3 * SIZE);
            post_send(&c, IBV_WR_SEND, 0, NULL, 0, 0);
            await_completions(&c, 2);
            while (memcmp(memory[3], memory[3] + 1, SIZE - 1) != 0)
                transfer(&c, IBV_WR_RDMA_READ, memory[3], SIZE, 3 * SIZE);
        }
        return tcp_notify(tcp);
    }
    CHECK(pthread_create(&thread, NULL, keep_storing, memory[3]) == 0);
    for (int round = 0; round < ROUNDS; round++)
        receive_notice(&c);
    tcp_wait(tcp);
    is_done = true;
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    c = start(argc, argv);
    for (int round = 1; round <= ROUNDS; round++) {
        poll_a_flag(round);
        retry_on_a_checksum(round);
        tcp_barrier(tcp);
    }
    read_while_stored();
    tcp_barrier(tcp);
}
