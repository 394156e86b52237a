/*
 * A compute node keeps its log and its tables on a memory node. Each thread opens its own QP and
 * appends small log records; the last one then flushes a 9 MB table.
 *
 * Buggy: the path MTU is 4096 whatever the ports can carry, which only large writes notice.
 * -DFIXED: it is the smaller active MTU of the two ports.
 * -DFIXED -DUNREADY_PEER: the memory node leaves its last QP in INIT.
 *
 * Memory node: path-mtu          Compute node: path-mtu SERVER
 * $REGION_MB sets the size of the registered region, 1024 by default.
 */
#include <sys/mman.h>

#include "connect.h"

enum { THREADS = 3, RECORDS = 4, RECORD = 256, TABLE_AT = 1 << 20, TABLE = 9 << 20, BLOCK = 64 << 10 };

static struct ibv_mr *mr;
static char *region;
static int tcp;

static void make_path_ready(struct connection *c)
{
#ifdef FIXED
    make_ready(c, smaller_active_mtu(c));
#else
    make_ready(c, IBV_MTU_4096);
#endif
}

static size_t record_at(int thread, int record) { return (thread * RECORDS + record) * RECORD; }

/* Each record, and each block of the table, starts with its own offset plus one. */
static void stamp(size_t offset) { *(uint64_t *)(region + offset) = offset + 1; }

static void check_stamp(size_t offset)
{
    if (*(uint64_t *)(region + offset) != offset + 1)
        FAIL("wrong data at offset %zu", offset);
}

static void store(struct connection *c, size_t offset, uint32_t length)
{
    post_send(c, IBV_WR_RDMA_WRITE, offset, region + offset, length, offset);
    wait_for_completion(c);
}

static void *compute_thread(void *unused)
{
    static pthread_mutex_t connecting = PTHREAD_MUTEX_INITIALIZER;
    static int connected;

    struct connection c = create_connection(mr, 4, 1);
    pthread_mutex_lock(&connecting);
    int thread = connected++;
    exchange_endpoints(&c, tcp);
    make_path_ready(&c);
    tcp_barrier(tcp);
    pthread_mutex_unlock(&connecting);

    for (int record = 0; record < RECORDS; record++) {
        stamp(record_at(thread, record));
        store(&c, record_at(thread, record), RECORD);
    }
    if (thread == THREADS - 1) {
        fputs("log written, flushing 9 MB\n", stderr);
        for (size_t offset = TABLE_AT; offset < TABLE_AT + TABLE; offset += BLOCK)
            stamp(offset);
        store(&c, TABLE_AT, TABLE);
    }
    post_send(&c, IBV_WR_SEND, 0, NULL, 0, 0);
    wait_for_completion(&c);
    close_connection(&c);
    return unused;
}

static void compute_node(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, compute_thread, NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    tcp_notify(tcp);
}

static bool is_forgotten(int thread)
{
#ifdef UNREADY_PEER
    return thread == THREADS - 1;
#else
    (void)thread;
    return false;
#endif
}

static void memory_node(void)
{
    struct connection c[THREADS];
    for (int thread = 0; thread < THREADS; thread++) {
        c[thread] = create_connection(mr, 1, 1);
        post_recv(&c[thread], 0, NULL, 0);
        exchange_endpoints(&c[thread], tcp);
        if (!is_forgotten(thread))
            make_path_ready(&c[thread]);
        tcp_barrier(tcp);
    }
    tcp_wait(tcp);
    for (int thread = 0; thread < THREADS; thread++) {
        wait_for_completion(&c[thread]);
        for (int record = 0; record < RECORDS; record++)
            check_stamp(record_at(thread, record));
        close_connection(&c[thread]);
    }
    for (size_t offset = TABLE_AT; offset < TABLE_AT + TABLE; offset += BLOCK)
        check_stamp(offset);
    puts("log and table stored");
}

int main(int argc, char **argv)
{
    const char *megabytes = getenv("REGION_MB");
    size_t length = (size_t)(megabytes ? atoi(megabytes) : 1024) << 20;
    CHECK(length >= TABLE_AT + TABLE);
    region = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(region != MAP_FAILED);
    mr = register_memory(open_nic(0), region, length);
    tcp = tcp_open(argc > 1 ? argv[1] : NULL);
    if (argc > 1)
        compute_node();
    else
        memory_node();
    return 0;
}
