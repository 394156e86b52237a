/*
 * The guest of the `protocol` target. It connects two QPs of its own, and then does as a file says:
 * it makes the guest library's calls with any arguments, writes any command to the simulated
 * rdma_cm, and scribbles on the memory that it shares with the supervisor. It makes no system call
 * of the file's choosing, so the file reaches nothing but the supervisor.
 */
#include <fcntl.h>

#include "connect.h"

/* As in sim/guest/protocol.rs and sim/guest/verbs/wire/rings.rs. */
enum { CALL_SYSCALL = 1000, FIRST_VERBS_CALL = 0x100 };
enum { LOG_START = 4096, LOG_END = LOG_START + 8 + 65536 };
#define ARENA ((char *)0x7e9000000000)

enum { STEP_KINDS = 12, ARGUMENT_WORDS = 256 };

static uint8_t input[1024], *next = input;
static char buffer[16 << 10];
/* What calls' pointers point at. One call's results are the next one's arguments. */
static uint32_t argument[ARGUMENT_WORDS];
static struct connection ends[2];

static unsigned byte(void) { return next < input + sizeof input ? *next++ : 0; }

/* Mostly a value that means something: a handle, a size, a key or an address. */
static uint64_t word(void)
{
    const struct endpoint *self = &ends[0].self;
    uint64_t whole = 0;
    unsigned kind = byte();
    if (kind < 128)
        return kind % 16 + kind / 112 * 16 * byte();
    switch (kind % 8) {
    case 0: return (uintptr_t)argument;
    case 1: return (uintptr_t)(argument + byte() % 128);
    case 2: return (uintptr_t)(buffer + 64 * byte());
    case 3: return (uint32_t[]){ ends[0].mr->lkey, self->rkey, self->qp_num, self->qp_num + 1 }[byte() % 4];
    case 4: return 1ull << byte() % 64;
    case 5: return (1ull << byte() % 64) - 1;
    case 6: return -(uint64_t)byte();
    }
    for (int i = 0; i < 8; i++)
        whole = whole << 8 | byte();
    return whole;
}

static void store(char *base)
{
    unsigned place = byte();
    uint64_t value = word();
    memcpy(base + 4 * place, &value, place % 2 == 0 && value >> 32 ? 8 : 4);
}

static void call(unsigned operation)
{
    uint64_t words[5] = {0};
    for (unsigned i = 0, count = byte() % 6; i < count; i++)
        words[i] = word();
    syscall(CALL_SYSCALL, operation, words[0], words[1], words[2], words[3], words[4]);
}

static void post(struct connection *end, bool is_receive)
{
    struct ibv_sge sge = { (uintptr_t)buffer, 32 * byte(), end->mr->lkey };
    struct ibv_recv_wr *bad_receive, receive = { .sg_list = &sge, .num_sge = 1 };
    struct ibv_send_wr *bad_send, send = {
        .opcode = byte() % 5, .send_flags = IBV_SEND_SIGNALED, .sg_list = &sge, .num_sge = 1,
        .wr.rdma = { end->peer.address + sizeof buffer / 2, end->peer.rkey },
    };
    if (is_receive)
        ibv_post_recv(end->qp, &receive, &bad_receive);
    else
        ibv_post_send(end->qp, &send, &bad_send);
}

static void command(int cm)
{
    struct { uint32_t command; uint16_t in, out; uint32_t body[ARGUMENT_WORDS]; } message;
    message.command = byte() % 24;
    message.in = sizeof message.body - 4 * byte();
    message.out = 1024 - 4 * byte();
    memcpy(message.body, argument, sizeof message.body);
    (void)!write(cm, &message, sizeof message);
}

static void step(int cm)
{
    unsigned kind = byte();
    struct connection *end = &ends[kind / STEP_KINDS % 2];
    switch (kind % STEP_KINDS) {
    case 0: return call(FIRST_VERBS_CALL + byte() % 64);
    case 1: return call(byte() % 64);
    case 2: return store((char *)argument);
    case 3: return store(ARENA);
    case 4: return store(ARENA + LOG_START);
    case 5: return store(ARENA + LOG_END);
    case 6: return post(end, false);
    case 7: return post(end, true);
    case 8: return (void)ibv_poll_cq(end->cq, 1, &(struct ibv_wc){0});
    case 9: return (void)usleep(byte());
    case 10: return command(cm);
    case 11: return (void)!read(end->cq->context->async_fd, argument, byte());
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    ssize_t length = read(open(argv[1], O_RDONLY), input, sizeof input);
    int cm = open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK);
    CHECK(length >= 0 && cm >= 0);

    struct ibv_mr *mr = register_memory(open_nic(0), buffer, sizeof buffer);
    CHECK(fcntl(mr->context->async_fd, F_SETFL, O_NONBLOCK) == 0);
    for (int i = 0; i < 2; i++)
        ends[i] = create_connection(mr, 4, 4);
    for (int i = 0; i < 2; i++) {
        ends[i].peer = ends[1 - i].self;
        make_ready(&ends[i], smaller_active_mtu(&ends[i]));
    }
    while (next < input + length)
        step(cm);
    usleep(1000);
    return 0;
}
