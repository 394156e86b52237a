/*
 * A client WRITEs data to a region that is registered with relaxed ordering, and then signals.
 * Nothing but a receive completion or an atomic of the same QP waits for such a WRITE (VIS-7).
 *
 * The signal is a flag in a second WRITE. With -DATOMIC it is an atomic on another QP, and with
 * -DREAD_FLUSH it goes by TCP, after a READ that would have flushed a strict region (VIS-9).
 * The fix: an atomic on the data's own QP.
 */
#include "common.h"

enum { ROUNDS = 4, SIZE = 4096 };

static struct region {
    char data[ROUNDS][SIZE];
    volatile uint64_t rounds_done;
} region;
#define COUNTER (const void *)&region.rounds_done, sizeof region.rounds_done, offsetof(struct region, rounds_done)

static struct connection data_path, signal_path;
static int tcp;

static void send_signal(int round)
{
    if (FIXED)
        return fetch_and_add(&data_path, COUNTER);
#if defined ATOMIC
    (void)round;
    fetch_and_add(&signal_path, COUNTER);
#elif defined READ_FLUSH
    (void)round;
    transfer(&data_path, IBV_WR_RDMA_READ, COUNTER);
    tcp_notify(tcp);
#else
    region.rounds_done = round + 1;
    transfer(&data_path, IBV_WR_RDMA_WRITE, COUNTER);
#endif
}

static void await_signal(uint64_t round)
{
#ifdef READ_FLUSH
    if (!FIXED)
        return tcp_wait(tcp);
#endif
    while (region.rounds_done <= round)
        continue;
}

int main(int argc, char **argv)
{
    int access = ACCESS | IBV_ACCESS_RELAXED_ORDERING;
    struct ibv_mr *mr = ibv_reg_mr(open_nic(0), &region, sizeof region, access);
    CHECK(mr);
    tcp = tcp_open(argv[1]);
    data_path = connect_to_peer(tcp, mr, 1, 1);
    signal_path = connect_to_peer(tcp, mr, 1, 1);

    for (int round = 0; round < ROUNDS; round++) {
        if (argc > 1) {
            memset(region.data[round], 'a' + round, SIZE);
            transfer(&data_path, IBV_WR_RDMA_WRITE, region.data[round], SIZE, round * SIZE);
            send_signal(round);
        } else {
            await_signal(round);
            consume(region.data[round], SIZE, 'a' + round);
        }
        tcp_barrier(tcp);
    }

    close_connection(&data_path);
    return 0;
}
