/* Correct programs that touch a WRITE's target before it is placed, and do not look again.
 * Run as `samplers CASE` on the server, and with the server's name added on the client. */
#include "../legal/pair.h"
#include <immintrin.h>

enum { ROUNDS = 4 };

static struct connection c, other;

static void publish(int round, uint32_t length)
{
    memset(memory[0], round, length);
    transfer(&c, IBV_WR_RDMA_WRITE, memory[0], length, 0);
}

static void *drain_heartbeats(void *unused)
{
    for (int round = 0; round < ROUNDS; round++)
        tcp_wait(tcp);
    return unused;
}

/* The server does `tick` by its own clock, while another thread hears from the client. */
static void beside_heartbeats(void (*tick)(void))
{
    pthread_t thread;
    if (!is_client)
        CHECK(pthread_create(&thread, NULL, drain_heartbeats, NULL) == 0);
    for (int round = 1; round <= ROUNDS; round++) {
        if (is_client) {
            publish(round, SIZE);
            tcp_notify(tcp);
        }
        usleep(150);
        if (!is_client)
            tick();
    }
    if (!is_client)
        pthread_join(thread, NULL);
}

static void sample(void) { sum(memory[0], SIZE); }
static void clear(void) { memset(memory[0], 0, SIZE); }
static void sample_a_row(void) { beside_heartbeats(sample); }
static void clear_a_sink(void) { beside_heartbeats(clear); }

static void sample_once(void)
{
    if (is_client)
        return publish(1, SIZE);
    usleep(100);
    sample();
}

static void sample_between_polls(void)
{
    for (int round = 1; round <= ROUNDS && is_client; round++) {
        publish(round, SIZE);
        usleep(20);
    }
    for (int polls = 1; polls <= 1000 && !is_client; polls++)
        if (ibv_poll_cq(c.cq, 1, &(struct ibv_wc){ 0 }) == 0 && polls % 257 == 0)
            sample();
}

/* Each reply follows a WRITE of the credits, but the server has enough without it. */
static void use_old_credits(void)
{
    for (int round = 1; round <= ROUNDS; round++) {
        if (is_client) {
            receive_notice(&other);
            publish(round, 8);
            transfer(&other, IBV_WR_SEND, NULL, 0, 0);
        } else {
            CHECK(*(volatile char *)memory[0] + ROUNDS >= round);
            transfer(&other, IBV_WR_SEND, NULL, 0, 0);
            receive_notice(&other);
        }
    }
}

/* It does look again, but so late that it may find the next round's value. */
static void await_a_counter_slowly(void)
{
    for (int round = 1; round <= ROUNDS; round++) {
        if (is_client) {
            publish(round, 8);
            tcp_notify(tcp);
        } else {
            tcp_wait(tcp);
            while (*(volatile char *)memory[0] < round)
                usleep(20000);
        }
    }
}

static void take_a_flag_by_exchange(void)
{
    for (int round = 1; round <= ROUNDS; round++) {
        if (is_client)
            publish(round, 1);
        tcp_barrier(tcp);
        while (!is_client && !__atomic_exchange_n(memory[0], 0, __ATOMIC_ACQUIRE))
            usleep(100);
        tcp_barrier(tcp);
    }
}

/* `strlen` reads on from the name into the sink behind it. */
static void print_beside_a_sink(void)
{
    char *volatile name = memory[1] - 6;
    if (is_client)
        transfer(&c, IBV_WR_RDMA_WRITE, memory[1], SIZE, SIZE);
    else
        strcpy(name, "sink");
    tcp_barrier(tcp);
    printf("%zu %s\n", strlen(name), name);
}

/* A record that fails its checksum is asked for again. */
static void ask_again(void)
{
    for (char is_whole = false; !is_whole;) {
        if (is_client) {
            publish(1, SIZE);
            tcp_notify(tcp);
            tcp_receive(tcp, &is_whole, 1);
        } else {
            tcp_wait(tcp);
            is_whole = sum(memory[0], SIZE) == SIZE;
            tcp_send(tcp, &is_whole, 1);
        }
    }
}

/* Each of these two covers the buffer with a vector, and masks that part out; memset does so with AVX-512. */
static void fill_by_libc(char *bytes, int value)
{
    volatile size_t length = 8;
    memset(bytes, value, length);
}

__attribute__((target("avx2"))) static void fill_by_avx2(char *bytes, int value)
{
    _mm256_maskstore_epi32((int *)bytes, _mm256_setr_epi32(-1, -1, 0, 0, 0, 0, 0, 0), _mm256_set1_epi32(value));
}

static void clear_beside_a_receive(void)
{
    char *buffer = (char *)memory[0] + 256;
    for (int round = 1; round <= ROUNDS; round++) {
        if (is_client) {
            usleep(1000);
            memset(buffer, round, 64);
            post_send(&c, IBV_WR_SEND, round, buffer, 64, 0);
        } else {
            post_recv(&c, round, buffer, 64);
            usleep(100);
            (round % 2 ? fill_by_libc : fill_by_avx2)(buffer - 8, round);
        }
        wait_for_completion(&c);
        CHECK(sum(buffer, 64) == 64 * round);
    }
}

#define CASE(name) { #name, name }
static const struct { const char *name; void (*run)(void); } CASES[] = {
    CASE(sample_a_row), CASE(clear_a_sink), CASE(sample_once), CASE(sample_between_polls), CASE(use_old_credits),
    CASE(await_a_counter_slowly), CASE(take_a_flag_by_exchange), CASE(print_beside_a_sink), CASE(ask_again),
    CASE(clear_beside_a_receive),
};

int main(int argc, char **argv)
{
    size_t index = 0;
    while (strcmp(CASES[index].name, argv[1]) != 0)
        CHECK(++index < sizeof CASES / sizeof *CASES);
    c = start(argc - 1, argv + 1);
    other = connect_pair();
    CASES[index].run();
    tcp_barrier(tcp);
    close_connection(&c);
}
