/* `ticker TICK_US TICKS [SERVER]`: the client waits for a WRITE's success, for so many ticks of a
 * timer or with 0 for ever. At each tick it tells the server that it lives. With a minus before
 * TICKS it soon destroys its QP. */
#include <sys/timerfd.h>

#include "connect.h"

int main(int argc, char **argv)
{
    static char memory[8];
    long tick_ns = 1000 * atol(argv[1]), most = labs(atol(argv[2]));
    int tcp = tcp_open(argc > 3 ? argv[3] : NULL);
    struct connection c = connect_to_peer(tcp, register_memory(open_nic(0), memory, sizeof memory), 4, 4);
    if (argc == 3) {
        while (read(tcp, memory, sizeof memory) > 0)
            continue;
        return 0;
    }
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    CHECK(timerfd_settime(timer, 0, &(struct itimerspec){ { 0, tick_ns }, { 0, tick_ns } }, NULL) == 0);
    post_send(&c, IBV_WR_RDMA_WRITE, 0, NULL, 0, 0);
    for (long ticks = 0; most == 0 || ticks < most;) {
        struct ibv_wc wc;
        uint64_t expiries;
        if (ibv_poll_cq(c.cq, 1, &wc) == 1 && wc.status == IBV_WC_SUCCESS)
            break;
        CHECK(read(timer, &expiries, sizeof expiries) == sizeof expiries);
        ticks += expiries;
        tcp_notify(tcp);
        if (argv[2][0] == '-' && ticks == 100)
            CHECK(ibv_destroy_qp(c.qp) == 0);
    }
}
