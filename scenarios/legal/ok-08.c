/* OK-8: sends that meet a peer which is not ready, or has no receive, and succeed on retry; and a
 * QP that is left in RTR, since it only receives. */
#include "pair.h"

int main(int argc, char **argv)
{
    meet(argc, argv);
    struct connection c = create_connection(region, DEPTH, DEPTH);
    exchange_endpoints(&c, tcp);
    if (is_client) {
        make_ready(&c, smaller_active_mtu(&c));
        for (int i = 0; i < 3; i++)
            transfer(&c, IBV_WR_SEND, memory[0], SIZE, 0);
    } else {
        usleep(5000);
        make_ready_to_receive(&c, usual_path(smaller_active_mtu(&c)));
        for (int i = 0; i < 3; i++) {
            usleep(i ? 3000 : 100000);
            post_recv(&c, 0, memory[i], SIZE);
            wait_for_completion(&c);
        }
    }
    tcp_barrier(tcp);
}
