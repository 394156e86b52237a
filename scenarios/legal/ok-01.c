/* OK-1: duplicate, zero or arbitrary wr_id values. */
#include "pair.h"

int main(int argc, char **argv)
{
    const uint64_t ids[DEPTH] = { 0, 0, 7, 7, 7, UINT64_MAX, 0xdeadbeefcafe, (uintptr_t)memory };
    struct connection c = start(argc, argv);
    for (int i = 0; i < DEPTH; i++) {
        if (is_client)
            post_send(&c, IBV_WR_SEND, ids[i], memory[i], SIZE, 0);
        else
            post_recv(&c, ids[i], memory[i], SIZE);
    }
    for (int i = 0; i < DEPTH; i++)
        CHECK(wait_for_completion(&c).wr_id == ids[i]);
    tcp_barrier(tcp);
}
