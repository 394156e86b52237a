/*
 * A sender fills the receiver's 2 MB buffer with 128 KB puts, awaits each, and then sends a "ready"
 * notice. The receiver checks the buffer and hands it back for the next round.
 *
 * Buggy: the notice takes a control QP on the second NIC, which is unordered with the data.
 * -DFIXED: it follows the data on the same QP.
 *
 * Receiver: stale-tail          Sender: stale-tail RECEIVER
 */
#include "connect.h"

enum { ROUNDS = 2, BUFFER = 2 << 20, PUT = 128 << 10 };

static char buffer[BUFFER];
static uint32_t notice;

static void send_round(struct connection *data, struct connection *notices, char round)
{
    memset(buffer, round, PUT);
    for (size_t offset = 0; offset < BUFFER; offset += PUT) {
        post_send(data, IBV_WR_RDMA_WRITE, offset, buffer, PUT, offset);
        wait_for_completion(data);
    }
    post_send(notices, IBV_WR_SEND, round, NULL, 0, 0);
    wait_for_completion(notices);
}

static void check_round(char round)
{
    if (buffer[0] == round && memcmp(buffer, buffer + 1, BUFFER - 1) == 0)
        return;
    size_t first = 0, stale = 0;
    while (first < BUFFER && buffer[first] == round)
        first++;
    for (size_t i = first; i < BUFFER; i++)
        stale += buffer[i] != round;
    FAIL("round %d: %zu old bytes in the last %zu of the buffer", round, stale, BUFFER - first);
}

int main(int argc, char **argv)
{
    struct ibv_mr *data_mr = register_memory(open_nic(0), buffer, sizeof buffer);
    struct ibv_mr *control_mr = register_memory(open_nic(1), &notice, sizeof notice);
    int tcp = tcp_open(argc > 1 ? argv[1] : NULL);
    struct connection data = connect_to_peer(tcp, data_mr, 1, 1);
    struct connection control = connect_to_peer(tcp, control_mr, 1, 1);
#ifdef FIXED
    struct connection *notices = &data;
#else
    struct connection *notices = &control;
#endif

    for (char round = 1; round <= ROUNDS; round++) {
        if (argc > 1) {
            tcp_wait(tcp);
            send_round(&data, notices, round);
        } else {
            post_recv(notices, round, NULL, 0);
            tcp_notify(tcp);
            wait_for_completion(notices);
            check_round(round);
        }
    }
    tcp_barrier(tcp);
    close_connection(&data);
    close_connection(&control);
    if (argc == 1)
        puts("every round arrived whole");
    return 0;
}
