/* OK-13: touching a buffer that several posted receives share, or that a receive shares with a send. */
#include "pair.h"

static void touch(char *buffer) { produce(buffer, SIZE, sum(buffer, SIZE) + 1); }

static void share_between_receives(struct connection *c)
{
    for (int i = 0; i < DEPTH && !is_client; i++)
        post_recv(c, 0, memory[0], SIZE);
    for (int i = 0; i < DEPTH; i++) {
        if (is_client)
            post_send(c, IBV_WR_SEND, 0, memory[0], SIZE, 0);
        else
            sum(memory[0], SIZE);
        wait_for_completion(c);
        touch(memory[0]);
        tcp_barrier(tcp);
    }
}

static void share_with_a_send(struct connection *c)
{
    for (int round = 0; round < DEPTH; round++) {
        post_recv(c, 0, memory[1], SIZE);
        if (round % 2)
            touch(memory[1]);
        post_send(c, IBV_WR_SEND, 0, memory[1], SIZE, 0);
        touch(memory[1]);
        await_completions(c, 2);
    }
}

int main(int argc, char **argv)
{
    struct connection c = start(argc, argv);
    share_with_a_send(&c);
    share_between_receives(&c);
}
