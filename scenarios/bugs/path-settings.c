/*
 * A client sends messages to a server that posts one receive at a time, over a path whose
 * settings were never thought about.
 *
 * The MTU is fixed at 4096, above the port's (RC-16). With -DUNEQUAL_MTU the two ends differ
 * (RC-17), with -DNO_RNR_RETRY a send gives up at once if no receive is posted (RC-11), and with
 * -DRNR_TIMER a timer of 0 is taken for "no wait" when it is the longest, 655 ms (RC-10).
 * The fix: the smaller active MTU, endless RNR retries and a short timer.
 */
#include "common.h"
#include <time.h>

enum { MESSAGES = 4, SIZE = 8192, DEADLINE_MS = 500 };

static char message[SIZE];

static struct path choose_path(const struct connection *c, bool is_client)
{
    struct path path = usual_path(smaller_active_mtu(c));
    (void)is_client;
    if (FIXED)
        return path;
#if defined UNEQUAL_MTU
    path.mtu = is_client ? IBV_MTU_512 : IBV_MTU_1024;
#elif defined NO_RNR_RETRY
    path.rnr_retry = 0;
#elif defined RNR_TIMER
    path.min_rnr_timer = 0;
#else
    path.mtu = IBV_MTU_4096;
#endif
    return path;
}

static long milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int main(int argc, char **argv)
{
    bool is_client = argc > 1;
    int tcp = tcp_open(argv[1]);
    struct connection c = create_connection(register_memory(open_nic(0), message, SIZE), 1, 1);
    exchange_endpoints(&c, tcp);
    make_ready_with(&c, choose_path(&c, is_client));
    if (!is_client)
        post_recv(&c, 0, message, SIZE);
    tcp_barrier(tcp);

    for (int i = 0; i < MESSAGES; i++) {
        long start = milliseconds();
        if (is_client)
            post_send(&c, IBV_WR_SEND, 0, message, SIZE, 0);
        wait_for_completion(&c);
        if (!is_client)
            post_recv(&c, 0, message, SIZE);
        else if (milliseconds() - start > DEADLINE_MS)
            FAIL("a send took %ld ms", milliseconds() - start);
    }

    close_together(tcp, &c);
    return 0;
}
