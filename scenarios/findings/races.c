/* Protocols that are broken in one round in mid-run, and never check their data; and correct ones that
 * race in every round. Run as `races CASE wrong|fixed` on the server, and with the server's name added
 * on the client. */
#define UNCHECKED 1
#include "../bugs/common.h"
#include <string.h>

enum { SIZE = 256, SLOTS = 4, DEPTH = 8, ROUNDS = 48, WRONG_ROUND = 40, RING = 256, SMALL = 24 };

static bool is_client, is_wrong;
static int tcp, now;
static struct connection c, other;
static _Alignas(64) char slot[SLOTS + DEPTH + RING * SMALL / SIZE][SIZE];

static void use(const char *bytes) { consume(bytes, SIZE, now); }
static void make(char *bytes) { produce(bytes, SIZE, now); }

static void write_and_tell(struct connection *over, int index)
{
    transfer(over, IBV_WR_RDMA_WRITE_WITH_IMM, slot[index], SIZE, index * SIZE);
}

/* The client fills a slot of the server's whenever that allows it, which is too soon if it `errs`. */
static void with_credit(bool errs, void (*begin)(void), void (*finish)(void))
{
    if (is_client) {
        tcp_wait(tcp);
        make(slot[0]);
        return write_and_tell(&c, 0);
    }
    if (now == 1) {
        post_recv(&c, 0, NULL, 0);
        tcp_notify(tcp);
    }
    wait_for_completion(&c);
    post_recv(&c, 0, NULL, 0);
    if (begin)
        begin();
    if (!errs)
        finish();
    if (now < ROUNDS)
        tcp_notify(tcp);
    if (errs)
        finish();
}

static void use_slot(void) { use(slot[0]); }
static void read_after_credit(bool errs) { with_credit(errs, NULL, use_slot); }

static void clear_slot(void) { memset(slot[0], 0, SIZE); }
static void clear_after_credit(bool errs) { with_credit(errs, use_slot, clear_slot); }

static void announce_before_writing(bool errs)
{
    if (is_client) {
        if (!errs)
            transfer(&c, IBV_WR_RDMA_WRITE, slot[0], SIZE, 0);
        transfer(&c, IBV_WR_SEND, NULL, 0, 0);
        if (errs)
            transfer(&c, IBV_WR_RDMA_WRITE, slot[0], SIZE, 0);
    } else {
        receive_notice(&c);
        use(slot[0]);
    }
    tcp_barrier(tcp);
}

static void reuse_an_offer(bool errs)
{
    if (is_client) {
        tcp_wait(tcp);
        transfer(&c, IBV_WR_RDMA_READ, slot[0], SIZE, 0);
        use(slot[0]);
        return tcp_notify(tcp);
    }
    make(slot[0]);
    tcp_notify(tcp);
    if (errs)
        produce(slot[0], SIZE, 0);
    tcp_wait(tcp);
}

/* The server offers all its slots, and refills each that the client has done with. The client is slower, so
 * whenever it READs one, later offers have arrived. */
static void reuse_one_of_several_offers(bool errs)
{
    int index = now % SLOTS;
    if (is_client) {
        for (int i = 0; now == 1 && i < ROUNDS + SLOTS; i++)
            post_recv(&other, 0, NULL, 0);
        usleep(3000);
        wait_for_completion(&other);
        post_send(&c, IBV_WR_RDMA_READ, 0, slot[0], SIZE, index * SIZE);
        if (errs)
            tcp_notify(tcp);
        wait_for_completion(&c);
        if (!errs)
            tcp_notify(tcp);
        return use(slot[0]);
    }
    for (int i = 0; now == 1 && i < SLOTS; i++)
        transfer(&other, IBV_WR_SEND, NULL, 0, 0);
    tcp_wait(tcp);
    make(slot[index]);
    transfer(&other, IBV_WR_SEND, NULL, 0, 0);
}

/* The server sends the slot on, and must not let the client refill it before that has completed. */
static void release_while_forwarding(bool errs)
{
    if (is_client) {
        post_recv(&other, 0, slot[1], SIZE);
        post_recv(&c, 0, NULL, 0);
        tcp_wait(tcp);
        write_and_tell(&c, 0);
        wait_for_completion(&c);
        transfer(&c, IBV_WR_RDMA_WRITE, slot[2], SIZE, 0);
        wait_for_completion(&other);
        return use(slot[1]);
    }
    post_recv(&c, 0, NULL, 0);
    tcp_notify(tcp);
    wait_for_completion(&c);
    post_send(&other, IBV_WR_SEND, 0, slot[0], SIZE, 0);
    if (errs)
        transfer(&c, IBV_WR_SEND, NULL, 0, 0);
    wait_for_completion(&other);
    if (!errs)
        transfer(&c, IBV_WR_SEND, NULL, 0, 0);
}

static void read_back_on_another_qp(bool errs)
{
    if (!is_client)
        return;
    make(slot[0]);
    transfer(&c, IBV_WR_RDMA_WRITE, slot[0], SIZE, 0);
    transfer(errs ? &other : &c, IBV_WR_RDMA_READ, slot[1], SIZE, 0);
    use(slot[1]);
}

static void forward_a_result_too_soon(bool errs)
{
    if (is_client) {
        post_send(&c, IBV_WR_RDMA_READ, 0, slot[1], SIZE, 0);
        if (!errs)
            wait_for_completion(&c);
        write_and_tell(&other, 1);
        if (errs)
            wait_for_completion(&c);
    } else {
        receive_notice(&other);
        use(slot[1]);
    }
    tcp_barrier(tcp);
}

/* The region has relaxed ordering, so the first of two WRITEs may land last. */
static void write_a_slot_twice(bool errs)
{
    if (is_client) {
        if (errs)
            transfer(&c, IBV_WR_RDMA_WRITE, slot[1], SIZE, 0);
        transfer(&c, IBV_WR_RDMA_WRITE, slot[0], SIZE, 0);
        transfer(&c, IBV_WR_SEND, NULL, 0, 0);
    } else {
        receive_notice(&c);
        use(slot[0]);
    }
    tcp_barrier(tcp);
}

static void post_a_buffer_twice(bool errs)
{
    for (int i = 0; i < 2 && !is_client; i++)
        post_recv(&c, errs ? 0 : i, slot[errs ? 0 : i], SIZE);
    for (int i = 0; i < 2; i++) {
        tcp_barrier(tcp);
        if (is_client)
            transfer(&c, IBV_WR_SEND, slot[0], SIZE, 0);
        else
            use(slot[wait_for_completion(&c).wr_id]);
    }
}

/* The wrapper counts what it has posted, and its caller does not ask whether that was all. */
static void drop_a_write(bool errs)
{
    if (is_client) {
        int posted = 0;
        for (int i = 0; i < (errs ? DEPTH + 1 : 2); i++) {
            struct ibv_sge sge = { (uintptr_t)slot[i], SIZE, c.mr->lkey };
            struct ibv_send_wr *bad, wr = {
                .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED,
                .wr.rdma = { c.peer.address + i * SIZE, c.peer.rkey },
            };
            posted += ibv_post_send(c.qp, &wr, &bad) == 0;
        }
        while (posted--)
            wait_for_completion(&c);
        transfer(&c, IBV_WR_SEND, NULL, 0, 0);
    } else {
        receive_notice(&c);
        for (int i = 0; i < (errs ? DEPTH + 1 : 2); i++)
            use(slot[i]);
    }
    tcp_barrier(tcp);
}

/* The early read comes behind a long pass over the same page. */
static void read_on_past_a_result(bool errs)
{
    if (!is_client)
        return;
    transfer(&c, IBV_WR_RDMA_READ, slot[0], 8 * SIZE, 0);
    post_send(&c, IBV_WR_RDMA_READ, 0, slot[8], SIZE, 0);
    consume(slot[0], (errs ? 9 : 8) * SIZE, 0);
    wait_for_completion(&c);
}

static void store_to_a_result(bool errs)
{
    if (!is_client)
        return;
    post_send(&c, IBV_WR_RDMA_READ, 0, slot[0], SIZE, 0);
    make(slot[errs ? 0 : 1]);
    wait_for_completion(&c);
}

static void read_after_repost_in_a_deep_ring(bool errs)
{
    char *ring = slot[SLOTS];
    for (int i = 0; i < RING && now == 1 && !is_client; i++)
        post_recv(&other, i, ring + i * SMALL, SMALL);
    for (int i = 0; i < 8; i++) {
        if (is_client) {
            transfer(&other, IBV_WR_SEND, ring, SMALL, 0);
            continue;
        }
        uint64_t index = wait_for_completion(&other).wr_id;
        bool is_early = errs && i == 5;
        if (is_early)
            post_recv(&other, index, ring + index * SMALL, SMALL);
        consume(ring + index * SMALL, SMALL, 0);
        if (!is_early)
            post_recv(&other, index, ring + index * SMALL, SMALL);
    }
}

static void reuse_after_one_of_two_sends(bool errs)
{
    if (!is_client)
        return;
    post_send(&c, IBV_WR_RDMA_WRITE, 0, slot[0], SIZE, 0);
    post_send(&other, IBV_WR_RDMA_WRITE, 0, slot[0], SIZE, SIZE);
    wait_for_completion(&c);
    if (errs)
        make(slot[0]);
    wait_for_completion(&other);
}

static void deregister_on_the_reply(bool errs)
{
    if (!is_client) {
        post_recv(&c, 0, slot[0], SIZE);
        tcp_notify(tcp);
        wait_for_completion(&c);
        return tcp_notify(tcp);
    }
    struct connection brief = c;
    brief.mr = register_memory(c.mr->pd, slot[0], SIZE);
    tcp_wait(tcp);
    post_send(&brief, IBV_WR_SEND, 0, slot[0], SIZE, 0);
    tcp_wait(tcp);
    if (!errs)
        wait_for_completion(&c);
    CHECK(ibv_dereg_mr(brief.mr) == 0);
    if (errs)
        wait_for_completion(&c);
}

/* A fence holds back the NIC, and not the copy that the post makes of inline data. */
static void inline_a_result(bool errs)
{
    if (!is_client)
        return;
    post_send(&c, IBV_WR_RDMA_READ, 0, slot[0], SMALL, 0);
    struct ibv_sge sge = { (uintptr_t)slot[0], SMALL, c.mr->lkey };
    struct ibv_send_wr *bad, wr = {
        .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE, .wr.rdma = { c.peer.address + SIZE, c.peer.rkey },
        .send_flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE | (errs ? IBV_SEND_INLINE : 0),
    };
    CHECK(ibv_post_send(c.qp, &wr, &bad) == 0);
    wait_for_completion(&c);
    wait_for_completion(&c);
}

static void post_addition(struct connection *over, char *result)
{
    struct ibv_sge sge = { (uintptr_t)result, 8, over->mr->lkey };
    struct ibv_send_wr *bad, wr = {
        .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .send_flags = IBV_SEND_SIGNALED,
        .wr.atomic = { .remote_addr = over->peer.address, .compare_add = 1, .rkey = over->peer.rkey },
    };
    CHECK(ibv_post_send(over->qp, &wr, &bad) == 0);
}

/* Two QPs may add to one word at once, but neither may WRITE it meanwhile. */
static void reset_a_counter(bool errs)
{
    if (!is_client)
        return;
    post_addition(&c, slot[1]);
    if (errs)
        post_send(&other, IBV_WR_RDMA_WRITE, 0, slot[0], 8, 0);
    else
        post_addition(&other, slot[2]);
    wait_for_completion(&c);
    wait_for_completion(&other);
}

/* An atomic's result is only the first word of what is sent. */
static void send_a_ticket_too_soon(bool errs)
{
    (void)errs;
    if (!is_client) {
        receive_notice(&c);
        use(slot[1]);
    } else {
        post_addition(&c, slot[1]);
        if (now % 4 != 0 || !is_wrong)
            wait_for_completion(&c);
        write_and_tell(&c, 1);
        if (now % 4 == 0 && is_wrong)
            wait_for_completion(&c);
    }
    tcp_barrier(tcp);
}

/* The server updates a record as the client READs it. Each of its lines begins with the version. */
static void read_during_updates(bool (*is_whole)(volatile char *record))
{
    if (!is_client) {
        tcp_wait(tcp);
        return (void)memset(slot[0], now, SIZE);
    }
    tcp_notify(tcp);
    do
        transfer(&c, IBV_WR_RDMA_READ, slot[0], SIZE, 0);
    while (!is_whole(slot[0]));
    use(slot[0]);
}

static bool ends_agree(volatile char *record) { return record[0] == record[SIZE - 1]; }

static bool lines_agree(volatile char *record)
{
    return record[0] == record[64] && record[0] == record[128] && record[0] == record[192];
}

static void trust_two_versions(bool errs) { (void)errs, read_during_updates(is_wrong ? ends_agree : lines_agree); }

/* The client dirties a page under its WRITE, and sends it again. It is wrong to announce the first. */
static void copy_live_pages(bool errs)
{
    if (!is_client) {
        tcp_wait(tcp);
        use(slot[0]);
        return tcp_notify(tcp);
    }
    post_send(&c, IBV_WR_RDMA_WRITE, 0, slot[0], SIZE, 0);
    make(slot[0]);
    wait_for_completion(&c);
    if (!is_wrong)
        transfer(&c, IBV_WR_RDMA_WRITE, slot[0], SIZE, 0);
    transfer(&c, IBV_WR_RDMA_READ, slot[1], 1, 0);
    tcp_notify(tcp);
    tcp_wait(tcp);
    (void)errs;
}

/* The server prints the head of its buffer once that is posted again. It is wrong not to have read it before. */
static void dump_a_posted_receive(bool errs)
{
    if (is_client) {
        tcp_wait(tcp);
        return (void)transfer(&c, IBV_WR_SEND, slot[0], SIZE, 0);
    }
    post_recv(&c, 0, slot[0], SIZE);
    fprintf(stderr, "%lx\n", *(volatile long *)slot[0]);
    tcp_notify(tcp);
    wait_for_completion(&c);
    if (!is_wrong)
        use(slot[0]);
    (void)errs;
}

/* The server reads each message in time, but needs its first word again after the repost. Its log has no part in that. */
static void log_beside_a_late_read(bool errs)
{
    static volatile long id;
    if (is_client) {
        tcp_wait(tcp);
        return (void)transfer(&c, IBV_WR_SEND, slot[0], SIZE, 0);
    }
    post_recv(&c, 0, slot[0], SIZE);
    id = is_wrong ? *(volatile long *)slot[0] : id;
    fputs("handled\n", stderr);
    tcp_notify(tcp);
    wait_for_completion(&c);
    use(slot[0]);
    (void)errs;
}

/* The rest are correct. */

/* The client READs a window of a log, as the server appends within it. It wants only the announced record. */
static void follow_a_log(bool errs)
{
    enum { RECORD = 64 };
    char copy[SIZE], *next = (char *)slot + now * RECORD;
    if (is_client) {
        tcp_wait(tcp);
        post_send(&c, IBV_WR_RDMA_READ, 0, slot[0], SIZE, now * RECORD);
        wait_for_completion(&c);
        memcpy(copy, slot[0], SIZE);
        use(copy);
        return tcp_notify(tcp);
    }
    tcp_notify(tcp);
    produce(next + RECORD, RECORD, now);
    tcp_wait(tcp);
    (void)errs;
}

/* Two records of two lines each, of which one may be newer; and counters behind a header. */
static bool pairs_agree(volatile char *record) { return record[0] == record[64] && record[128] == record[192]; }
static bool is_set_up(volatile char *record) { return record[0] >= 0; }
static void monitor_with_a_header(bool errs) { (void)errs, read_during_updates(is_set_up); }
static void read_two_records_at_once(bool errs) { (void)errs, read_during_updates(pairs_agree); }

/* The versions only spare it the sum, which reads the torn part too. */
static bool sum_agrees(volatile char *record)
{
    int sum = 0;
    for (int i = 0; ends_agree(record) && i < SIZE; i++)
        sum += record[i];
    return ends_agree(record) && sum == SIZE * record[0];
}

static void check_versions_and_sum(bool errs) { (void)errs, read_during_updates(sum_agrees); }

/* The client moves a record within the server's memory, by a READ and a fenced WRITE of one buffer. */
static void move_a_record(bool errs)
{
    if (!is_client) {
        make(slot[0]);
        tcp_notify(tcp);
        post_recv(&c, 0, NULL, 0);
        wait_for_completion(&c);
        return use(slot[1]);
    }
    struct ibv_sge buffer = { (uintptr_t)slot[0], SIZE, c.mr->lkey };
    struct ibv_send_wr write = {
        .sg_list = &buffer, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .send_flags = IBV_SEND_FENCE | IBV_SEND_SIGNALED,
        .wr.rdma = { c.peer.address + SIZE, c.peer.rkey },
    };
    struct ibv_send_wr read = {
        .next = &write, .sg_list = &buffer, .num_sge = 1, .opcode = IBV_WR_RDMA_READ, .wr.rdma = { c.peer.address, c.peer.rkey },
    };
    tcp_wait(tcp);
    CHECK(ibv_post_send(c.qp, &read, &(struct ibv_send_wr *){0}) == 0);
    wait_for_completion(&c);
    (void)errs;
}

/* The client pushes records between two versions, and the server keeps a copy if they agree. */
static void push_under_a_seqlock(bool errs)
{
    volatile uint64_t *begun = (uint64_t *)slot[1], *ended = begun + 1;
    static uint64_t seen;
    if (is_client) {
        *begun = *ended = now;
        transfer(&c, IBV_WR_RDMA_WRITE, slot[1], 8, SIZE);
        transfer(&c, IBV_WR_RDMA_WRITE, slot[0], SIZE, 0);
        transfer(&c, IBV_WR_RDMA_WRITE, slot[1] + 8, 8, SIZE + 8);
        usleep(20);
    }
    while (!is_client && seen < (uint64_t)now) {
        uint64_t version = *ended;
        if (version == seen) {
            usleep(5);
            continue;
        }
        use(slot[0]);
        if (*begun == version)
            seen = version;
    }
    (void)errs;
}

/* The client adds up counters that the server keeps changing. */
static void monitor_counters(bool errs)
{
    if (is_client) {
        transfer(&c, IBV_WR_RDMA_READ, slot[0], SIZE, 0);
        use(slot[0]);
    } else {
        make(slot[0]);
    }
    usleep(3);
    (void)errs;
}

/* The server lets the client go on at once, and drops a record that is then not whole. */
static void drop_if_torn(void)
{
    char copy[SIZE];
    memcpy(copy, slot[0], SIZE);
    if (memcmp(copy, copy + 1, SIZE - 1) != 0)
        puts("dropped");
}

static void validate_after_credit(bool errs) { with_credit(errs || now > 0, NULL, drop_if_torn); }

#define CASE(name) { #name, name }
static const struct { const char *name; void (*run)(bool errs); } CASES[] = {
    CASE(read_after_credit), CASE(clear_after_credit), CASE(announce_before_writing), CASE(reuse_an_offer),
    CASE(reuse_one_of_several_offers), CASE(release_while_forwarding), CASE(read_back_on_another_qp), CASE(post_a_buffer_twice),
    CASE(forward_a_result_too_soon), CASE(write_a_slot_twice), CASE(drop_a_write),
    CASE(read_on_past_a_result), CASE(store_to_a_result),
    CASE(read_after_repost_in_a_deep_ring), CASE(reuse_after_one_of_two_sends), CASE(deregister_on_the_reply),
    CASE(inline_a_result), CASE(reset_a_counter), CASE(send_a_ticket_too_soon), CASE(trust_two_versions),
    CASE(read_two_records_at_once), CASE(monitor_with_a_header), CASE(check_versions_and_sum), CASE(move_a_record),
    CASE(copy_live_pages), CASE(dump_a_posted_receive), CASE(log_beside_a_late_read), CASE(follow_a_log),
    CASE(push_under_a_seqlock), CASE(monitor_counters), CASE(validate_after_credit),
};

int main(int argc, char **argv)
{
    size_t index = 0;
    while (strcmp(CASES[index].name, argv[1]) != 0)
        CHECK(++index < sizeof CASES / sizeof *CASES);
    is_client = argc > 3;
    is_wrong = strcmp(argv[2], "wrong") == 0;
    tcp = tcp_open(argv[3]);
    int order = CASES[index].run == write_a_slot_twice ? IBV_ACCESS_RELAXED_ORDERING : 0;
    struct ibv_mr *mr = ibv_reg_mr(open_nic(0), slot, sizeof slot, ACCESS | order);
    CHECK(mr);
    c = connect_to_peer(tcp, mr, DEPTH, DEPTH);
    other = connect_to_peer(tcp, mr, DEPTH, RING);
    /* A buffer of the deep ring is filled again only many rounds later. */
    int wrong_round = CASES[index].run == read_after_repost_in_a_deep_ring ? WRONG_ROUND / 4 : WRONG_ROUND;
    for (now = 1; now <= ROUNDS; now++)
        CASES[index].run(now == wrong_round && is_wrong);
    tcp_barrier(tcp);
}
