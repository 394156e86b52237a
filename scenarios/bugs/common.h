/*
 * What the programs in this folder share, beyond the demo's set-up.
 *
 * Each host is started with the names of the hosts before it, so the server gets no argument.
 * -DFIXED gives a program's fix, and with -DUNCHECKED it uses its data without looking at it.
 */
#ifndef COMMON_H
#define COMMON_H

#include "connect.h"

#ifndef FIXED
#define FIXED 0
#endif
#ifndef UNCHECKED
#define UNCHECKED 0
#endif

static __attribute__((noinline, unused)) void produce(char *bytes, size_t length, char value)
{
    for (size_t i = 0; i < length; i++)
        ((volatile char *)bytes)[i] = value;
}

/* Stands for whatever the application does with bytes that should all equal `value`. */
static __attribute__((noinline, unused)) void consume(const char *bytes, size_t length, char value)
{
    size_t wrong = 0;
    for (size_t i = 0; i < length; i++)
        wrong += ((const volatile char *)bytes)[i] != value;
    if (wrong && !UNCHECKED) {
        fprintf(stderr, "%zu of %zu bytes are wrong\n", wrong, length);
        abort();
    }
}

/* As `post_send`, with flags of the caller's choice. */
static inline void post_flagged(struct connection *c, enum ibv_wr_opcode opcode, unsigned flags,
                                const void *bytes, uint32_t length, uint64_t offset)
{
    struct ibv_sge sge = { (uintptr_t)bytes, length, c->mr->lkey };
    struct ibv_send_wr *bad, wr = {
        .opcode = opcode, .send_flags = flags, .sg_list = &sge, .num_sge = length > 0,
        .wr.rdma = { c->peer.address + offset, c->peer.rkey },
    };
    CHECK(ibv_post_send(c->qp, &wr, &bad) == 0);
}

/* Posts one request and waits for it. */
static inline void transfer(struct connection *c, enum ibv_wr_opcode opcode, const void *bytes,
                            uint32_t length, uint64_t offset)
{
    post_send(c, opcode, 0, bytes, length, offset);
    wait_for_completion(c);
}

/* Adds 1 to the peer's word at `offset`, and waits. */
static inline void fetch_and_add(struct connection *c, const void *result, uint32_t length, uint64_t offset)
{
    struct ibv_sge sge = { (uintptr_t)result, length, c->mr->lkey };
    struct ibv_send_wr *bad, wr = {
        .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .send_flags = IBV_SEND_SIGNALED, .sg_list = &sge, .num_sge = 1,
        .wr.atomic = { .remote_addr = c->peer.address + offset, .compare_add = 1, .rkey = c->peer.rkey },
    };
    CHECK(ibv_post_send(c->qp, &wr, &bad) == 0);
    wait_for_completion(c);
}

/* Waits for an empty SEND, or a WRITE with immediate. */
static inline void receive_notice(struct connection *c)
{
    post_recv(c, 0, NULL, 0);
    wait_for_completion(c);
}

/* Waits for the peer first, whose last requests still need this QP to answer them. */
static inline void close_together(int tcp, struct connection *c)
{
    tcp_barrier(tcp);
    close_connection(c);
}

/* As `tcp_open`, but a peer that has crashed or is cut off ends the program. */
static inline int tcp_open_impatiently(const char *server)
{
    int tcp = tcp_open(server);
    CHECK(setsockopt(tcp, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = 30 }, sizeof(struct timeval)) == 0);
    return tcp;
}

#endif
