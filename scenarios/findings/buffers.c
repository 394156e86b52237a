/* Ways to misuse a buffer, and legal ways that look alike. Few check their data.
 * Run as `buffers CASE PLACE` on the server, and with the server's name added on the client. */
#include "connect.h"
#include <sched.h>
#include <string.h>

enum { SIZE = 512, ROUNDS = 3 };

static struct connection link_to_peer, *c = &link_to_peer;
static int tcp;
static bool is_client;
static char *buffer;

static unsigned __attribute__((noinline)) consume(const volatile char *bytes)
{
    unsigned sum = 0;
    for (int i = 0; i < SIZE; i++)
        sum += bytes[i];
    return sum;
}

static void __attribute__((noinline)) produce(volatile char *bytes, int value)
{
    for (int i = 0; i < SIZE; i++)
        bytes[i] = value;
}

static void transfer(enum ibv_wr_opcode opcode, int value)
{
    produce(buffer, value);
    post_send(c, opcode, 0, buffer, SIZE, 0);
    wait_for_completion(c);
}

static void source_reuse(int round)
{
    if (!is_client)
        return;
    post_send(c, IBV_WR_RDMA_WRITE, 0, buffer, SIZE, 0);
    produce(buffer, round);
    wait_for_completion(c);
}

static void source_reused_after_completion(int round)
{
    if (is_client)
        transfer(IBV_WR_RDMA_WRITE, round);
}

/* BUF-2: the peer's answer shows that it has the bytes. */
static void source_reused_after_answer(int round)
{
    if (is_client) {
        post_send(c, IBV_WR_SEND, 0, buffer, SIZE, 0);
        consume(buffer);
        tcp_wait(tcp);
        produce(buffer, round);
        wait_for_completion(c);
    } else {
        post_recv(c, 0, buffer, SIZE);
        wait_for_completion(c);
        tcp_notify(tcp);
    }
}

static void read_before_completion(int round)
{
    (void)round;
    if (!is_client)
        return;
    post_send(c, IBV_WR_RDMA_READ, 0, buffer, SIZE, 0);
    consume(buffer);
    wait_for_completion(c);
}

static void receive(int round, bool reposts_early)
{
    if (is_client) {
        transfer(IBV_WR_SEND, round);
    } else {
        if (round == 1 || !reposts_early)
            post_recv(c, 0, buffer, SIZE);
        wait_for_completion(c);
        if (reposts_early)
            post_recv(c, 0, buffer, SIZE);
        consume(buffer);
    }
    tcp_barrier(tcp);
}

static void read_after_repost(int round) { receive(round, true); }
static void read_before_repost(int round) { receive(round, false); }

/* `strlen` reads on into the next slot, which is still posted. */
static void measure_packed_strings(int round)
{
    enum { SLOT = 200 };
    for (int slot = 0; slot < 2 && !is_client; slot++)
        post_recv(c, slot, buffer + slot * SLOT, SLOT);
    for (int slot = 0; slot < 2; slot++) {
        tcp_barrier(tcp);
        if (is_client) {
            memset(buffer, round, SLOT - 1);
            post_send(c, IBV_WR_SEND, 0, buffer, SLOT, 0);
        }
        wait_for_completion(c);
        CHECK(is_client || strlen(buffer + slot * SLOT) == SLOT - 1);
    }
}

/* MSG-1: the last byte says nothing about the first. This one does check its data. */
static void trust_last_byte(int round)
{
    tcp_barrier(tcp);
    if (is_client)
        return transfer(IBV_WR_RDMA_WRITE, round);
    while (((volatile char *)buffer)[SIZE - 1] != round)
        usleep(1);
    CHECK(*(volatile char *)buffer == round);
}

static void publish_live_counter(int round)
{
    if (!is_client)
        return;
    post_send(c, IBV_WR_RDMA_WRITE, 0, buffer, sizeof(uint64_t), 0);
    *(volatile char *)buffer = round;
    wait_for_completion(c);
}

/* A row of counters, of which any mix is valid. */
static void push_row(int round)
{
    for (int i = 0; is_client && i < 3; i++) {
        produce(buffer, round + i);
        post_send(c, IBV_WR_RDMA_WRITE, 0, buffer, SIZE, 0);
    }
    for (int i = 0; is_client && i < 3; i++)
        wait_for_completion(c);
}

/* The next message is made too early, and sent once the peer has taken the last. */
static void prepare_next_early(int round)
{
    if (is_client) {
        post_send(c, IBV_WR_RDMA_WRITE, 0, buffer, SIZE, 0);
        if (round < ROUNDS)
            produce(buffer, round);
        wait_for_completion(c);
    }
    tcp_barrier(tcp);
}

/* Each round is correct but one, which comes after 200 requests. */
static void in_mid_run(int round, enum ibv_wr_opcode opcode)
{
    for (int i = 0; is_client && i < 150; i++) {
        post_send(c, opcode, 0, buffer, SIZE, 0);
        if (round == 2 && i == 57)
            opcode == IBV_WR_RDMA_READ ? (void)consume(buffer) : produce(buffer, 9);
        wait_for_completion(c);
        tcp_barrier(tcp);
    }
    for (int i = 0; !is_client && i < 150; i++)
        tcp_barrier(tcp);
}

static void read_early_and_yield(int round)
{
    if (!is_client)
        return;
    post_send(c, IBV_WR_RDMA_READ, round, buffer, SIZE, 0);
    consume(buffer);
    while (ibv_poll_cq(c->cq, 1, &(struct ibv_wc){0}) == 0)
        sched_yield();
}

static void source_reuse_once(int round) { in_mid_run(round, IBV_WR_RDMA_WRITE); }
static void read_early_once(int round) { in_mid_run(round, IBV_WR_RDMA_READ); }

static void copy_before_completion(int round)
{
    static char copy[SIZE];
    volatile size_t length = SIZE - round;
    if (!is_client)
        return;
    post_send(c, IBV_WR_RDMA_READ, 0, buffer, SIZE, 0);
    memcpy(copy, buffer, length);
    wait_for_completion(c);
    consume(copy);
}

/* OK-2 */
static void poll_receive_buffer(int round)
{
    if (is_client)
        return transfer(IBV_WR_SEND, round);
    struct ibv_wc wc;
    post_recv(c, 0, buffer, SIZE);
    do
        (void)*(volatile char *)buffer;
    while (ibv_poll_cq(c->cq, 1, &wc) == 0);
}

/* Returns true on the server, once it has been told that the WRITE completed. */
static bool write_then_notify(int round, bool flushes)
{
    tcp_barrier(tcp);
    if (!is_client) {
        tcp_wait(tcp);
        return true;
    }
    transfer(IBV_WR_RDMA_WRITE, round);
    if (flushes)
        transfer(IBV_WR_RDMA_READ, 0);
    tcp_notify(tcp);
    return false;
}

static void stale_read(int round)
{
    if (write_then_notify(round, false))
        printf("sum %u\n", consume(buffer));
}

static void late_write(int round)
{
    if (write_then_notify(round, false))
        produce(buffer, 0);
}

static void flushed_first(int round)
{
    if (write_then_notify(round, true))
        produce(buffer, consume(buffer));
}

/* OK-2 */
static void retry_until_whole(int round)
{
    if (write_then_notify(round, false))
        while (consume(buffer) != (unsigned)round * SIZE)
            usleep(50);
}

static void spin_until_placed(int round)
{
    if (write_then_notify(round, false))
        while (((volatile char *)buffer)[SIZE - 1] != round)
            continue;
}

#define CASE(name) { #name, name }
static const struct { const char *name; void (*run)(int round); } CASES[] = {
    CASE(source_reuse), CASE(source_reused_after_completion), CASE(source_reused_after_answer),
    CASE(read_before_completion), CASE(read_after_repost), CASE(read_before_repost),
    CASE(poll_receive_buffer), CASE(stale_read), CASE(late_write), CASE(flushed_first),
    CASE(retry_until_whole), CASE(spin_until_placed), CASE(measure_packed_strings),
    CASE(publish_live_counter), CASE(copy_before_completion), CASE(trust_last_byte),
    CASE(read_early_and_yield),
    CASE(push_row), CASE(prepare_next_early), CASE(source_reuse_once), CASE(read_early_once),
};

int main(int argc, char **argv)
{
    static char in_data[SIZE];
    char on_stack[SIZE] = { 0 };
    CHECK(argc >= 3);
    is_client = argc > 3;
    buffer = !strcmp(argv[2], "stack") ? on_stack : !strcmp(argv[2], "static") ? in_data : calloc(1, SIZE);
    tcp = tcp_open(argv[3]);
    link_to_peer = connect_to_peer(tcp, register_memory(open_nic(0), buffer, SIZE), 4, 4);

    size_t index = 0;
    while (strcmp(CASES[index].name, argv[1]) != 0)
        CHECK(++index < sizeof CASES / sizeof *CASES);
    for (int round = 1; round <= ROUNDS; round++)
        CASES[index].run(round);
    tcp_barrier(tcp);
    close_connection(c);
    CHECK(ibv_dereg_mr(c->mr) == 0);
    return 0;
}
