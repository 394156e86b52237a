/*
 * A storage target serves two queues from one poller. The initiator sends a read command on each
 * and goes away before the disk answers, so the target's replies end in status 12 and everything
 * behind them is flushed. The target must remove the queues and survive.
 *
 * Buggy: it casts wr_id by wc.opcode, which is undefined in a failed completion.
 * -DFREED_EARLY: it keeps the type in the request, but frees a queue at its first error, while
 * flushed completions still point into it.
 * -DFIXED: it keeps the type in the request, and drains a queue before it frees it.
 *
 * Target: error-opcode          Initiator: error-opcode TARGET
 */
#include <sys/mman.h>

#include "connect.h"

enum { QUEUES = 2, COMMANDS = 4, COMMAND = 64, BLOCK = 512 };
enum kind { KIND_COMMAND = 1, KIND_REPLY };

struct command {
    enum kind kind;
    struct queue *queue;
    uint64_t slot;
};

struct reply {
    enum kind kind;
    uint64_t length;
    struct queue *queue;
};

struct queue {
    struct connection *connection;
    int outstanding;
    struct command commands[COMMANDS];
    struct reply data, status;
};

static struct {
    char commands[QUEUES][COMMANDS][COMMAND];
    char block[BLOCK];
} memory;

static struct connection connections[QUEUES];
static int commands_received, queues_removed;

static struct queue *create_queue(int number)
{
    struct queue *q = mmap(NULL, sizeof *q, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(q != MAP_FAILED);
    q->connection = &connections[number];
    for (int slot = 0; slot < COMMANDS; slot++) {
        q->commands[slot] = (struct command){ KIND_COMMAND, q, slot };
        post_recv(q->connection, (uintptr_t)&q->commands[slot], memory.commands[number][slot], COMMAND);
        q->outstanding++;
    }
    return q;
}

static void send_reply(struct queue *q)
{
    q->data = (struct reply){ KIND_REPLY, BLOCK, q };
    q->status = (struct reply){ KIND_REPLY, 0, q };
    post_send(q->connection, IBV_WR_RDMA_WRITE, (uintptr_t)&q->data, memory.block, BLOCK, 0);
    post_send(q->connection, IBV_WR_SEND, (uintptr_t)&q->status, NULL, 0, 0);
    q->outstanding += 2;
}

static bool is_command(const struct ibv_wc *wc)
{
#if defined FIXED || defined FREED_EARLY
    return *(enum kind *)wc->wr_id == KIND_COMMAND;
#else
    return wc->opcode == IBV_WC_RECV;
#endif
}

static bool can_be_freed(const struct queue *q)
{
#ifdef FREED_EARLY
    (void)q;
    return true;
#else
    return q->outstanding == 0;
#endif
}

static void handle(const struct ibv_wc *wc)
{
    if (wc->status != IBV_WC_SUCCESS)
        fprintf(stderr, "status %d (%s)\n", wc->status, ibv_wc_status_str(wc->status));

    struct queue *q = is_command(wc) ? ((struct command *)wc->wr_id)->queue : ((struct reply *)wc->wr_id)->queue;
    q->outstanding--;
    if (wc->status == IBV_WC_SUCCESS) {
        commands_received += is_command(wc);
    } else if (can_be_freed(q)) {
        CHECK(munmap(q, sizeof *q) == 0);
        queues_removed++;
    }
}

static void poll_queues(void)
{
    static struct ibv_wc wc;
    for (int i = 0; i < QUEUES; i++) {
        int polled = ibv_poll_cq(connections[i].cq, 1, &wc);
        CHECK(polled >= 0);
        if (polled)
            handle(&wc);
    }
}

static void target(int tcp)
{
    struct queue *queues[QUEUES];
    for (int i = 0; i < QUEUES; i++)
        queues[i] = create_queue(i);
    while (commands_received < QUEUES)
        poll_queues();

    /* The disk is slow enough for the initiator to leave first. */
    tcp_wait(tcp);
    for (int i = 0; i < QUEUES; i++)
        send_reply(queues[i]);
    while (queues_removed < QUEUES)
        poll_queues();
    for (int i = 0; i < QUEUES; i++)
        close_connection(&connections[i]);
    puts("both queues removed");
}

static void initiator(int tcp)
{
    for (int i = 0; i < QUEUES; i++) {
        post_send(&connections[i], IBV_WR_SEND, i, memory.commands[i][0], COMMAND, 0);
        wait_for_completion(&connections[i]);
        close_connection(&connections[i]);
    }
    tcp_notify(tcp);
}

int main(int argc, char **argv)
{
    struct ibv_mr *mr = register_memory(open_nic(0), &memory, sizeof memory);
    int tcp = tcp_open(argc > 1 ? argv[1] : NULL);
    for (int i = 0; i < QUEUES; i++)
        connections[i] = connect_to_peer(tcp, mr, 2, COMMANDS);
    if (argc > 1)
        initiator(tcp);
    else
        target(tcp);
    return 0;
}
