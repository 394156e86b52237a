/* Mistakes in calls that the program itself never notices, and legal uses that look like them. */
#define _GNU_SOURCE
#include "../tests/verbs/loopback.h"
#include <pthread.h>
#include <sys/mman.h>

enum { PAGE = 4096, DEPTH = 4 };

static struct connection connection(struct ibv_comp_channel *channel)
{
    struct ibv_qp_cap cap = depth(DEPTH);
    return loopback(&cap, channel);
}

static struct ibv_send_wr write_of(struct connection *c, struct ibv_sge *sge, int index)
{
    *sge = (struct ibv_sge){ (uintptr_t)memory + 64 * index, 64, mr->lkey };
    return (struct ibv_send_wr){
        .wr_id = index, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED,
        .sg_list = sge, .num_sge = 1, .wr.rdma = { c->peer.address + PAGE + 64 * index, c->peer.rkey },
    };
}

static int try_write(struct connection *c, int index)
{
    struct ibv_sge sge;
    struct ibv_send_wr *bad, wr = write_of(c, &sge, index);
    return ibv_post_send(c->qp, &wr, &bad);
}

static int next_status(struct connection *c)
{
    struct ibv_wc wc;
    while (ibv_poll_cq(c->cq, 1, &wc) == 0)
        continue;
    return wc.status;
}

/* Refused posts. */

static void ignore_refusals(void)
{
    struct connection c = connection(NULL);
    for (int i = 0; i < 2 * DEPTH; i++)
        try_write(&c, i);
}

/* Heartbeats at best effort, of which the last few find the queue full. */
static void beat(struct connection *c)
{
    for (int i = 0; i < 4 * DEPTH; i++) {
        struct ibv_sge sge;
        struct ibv_send_wr *bad, wr = write_of(c, &sge, 0);
        sge.length = 48;
        ibv_post_send(c->qp, &wr, &bad);
        usleep(1000);
    }
}

static void drop_heartbeats(void)
{
    struct connection c = connection(NULL);
    beat(&c);
}

static void drop_data_after_heartbeats(void)
{
    struct connection c = connection(NULL);
    beat(&c);
    try_write(&c, 1);
    try_write(&c, 2);
}

/* Samples at best effort, of which the later ones find the queue full. */
static void sample(void (*note_refusal)(int error))
{
    struct connection c = connection(NULL);
    for (int i = 0; i < 3 * DEPTH; i++)
        note_refusal(try_write(&c, i));
}

static volatile int drops;
static void count(int error) { drops += error != 0; }
static void tolerate_full_queue(int error) { CHECK(error == 0 || error == ENOMEM); }
static void expect_negative_error(int error) { CHECK(error >= 0); }
static void count_drops(void) { sample(count); }
static void tolerate_drops(void) { sample(tolerate_full_queue); }
static void test_the_wrong_sign(void) { sample(expect_negative_error); }

static void probe_depth(void)
{
    struct connection c = connection(NULL);
    int posted = 0;
    while (try_write(&c, posted) == 0)
        posted++;
    while (posted-- > 0)
        wait_for_completion(&c);
    CHECK(try_write(&c, 0) == 0);
}

/* Every batch is the same list, and bad_wr says how many of its requests went. */
static void count_by_bad_wr(void)
{
    struct connection c = connection(NULL);
    for (int round = 0; round < 3; round++) {
        struct ibv_sge sges[2 * DEPTH];
        struct ibv_send_wr list[2 * DEPTH], *bad;
        for (int i = 0; i < 2 * DEPTH; i++) {
            list[i] = write_of(&c, &sges[i], i);
            list[i].next = i + 1 < 2 * DEPTH ? &list[i + 1] : NULL;
        }
        CHECK(ibv_post_send(c.qp, list, &bad) == ENOMEM);
        while (bad-- > list)
            wait_for_completion(&c);
    }
}

/* Queues and their attributes. */

static void overrun_by_flushes(void)
{
    struct connection c = create_connection_on(ibv_create_cq(pd->context, 1, NULL, NULL, 0), mr, 1, DEPTH);
    for (int i = 0; i < DEPTH; i++)
        post_recv(&c, i, NULL, 0);
    CHECK(ibv_modify_qp(c.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE) == 0);
    usleep(10000);
    close_connection(&c);
}

static void set_wide_timer(void)
{
    ibv_modify_qp(connection(NULL).qp, &(struct ibv_qp_attr){ .min_rnr_timer = 40 }, IBV_QP_MIN_RNR_TIMER);
}

static void send_too_much(void)
{
    struct connection c = connection(NULL);
    post_send(&c, IBV_WR_RDMA_WRITE, 0, memory, 3u << 29, 0);
    wait_for_completion(&c);
}

static void poll_destroyed_cq(void)
{
    struct connection c = connection(NULL);
    close_connection(&c);
    for (int later = 0; later < 1100; later++)
        CHECK(ibv_destroy_cq(ibv_create_cq(pd->context, 1, NULL, NULL, 0)) == 0);
    CHECK(ibv_poll_cq(c.cq, 1, &(struct ibv_wc){0}) == 0);
}

static void free_among_many_regions(void)
{
    struct connection c = connection(NULL);
    for (int earlier = 0; earlier < 1100; earlier++)
        register_memory(pd, memory, 64);
    char *buffer = malloc(PAGE);
    c.mr = register_memory(pd, buffer, PAGE);
    post_send(&c, IBV_WR_RDMA_READ, 0, buffer + 64, 64, 0);
    free(buffer);
    wait_for_completion(&c);
}

static void *destroy(void *c) { return close_connection(c), NULL; }

/* An unacknowledged event keeps its CQ alive. */
static void poll_before_the_last_ack(void)
{
    struct connection c = connection(ibv_create_comp_channel(pd->context));
    CHECK(ibv_req_notify_cq(c.cq, 0) == 0 && try_write(&c, 0) == 0);
    CHECK(ibv_get_cq_event(c.cq->channel, &c.cq, &(void *){0}) == 0);
    pthread_t destroyer;
    CHECK(pthread_create(&destroyer, NULL, destroy, &c) == 0);
    usleep(10000);
    ibv_req_notify_cq(c.cq, 0);
    ibv_poll_cq(c.cq, 1, &(struct ibv_wc){0});
    ibv_ack_cq_events(c.cq, 1);
    pthread_join(destroyer, NULL);
}

static void forget_async_ack(void)
{
    struct connection c = connection(NULL);
    post_send(&c, IBV_WR_RDMA_WRITE, 0, memory, 8, sizeof memory);
    CHECK(ibv_get_async_event(pd->context, &(struct ibv_async_event){0}) == 0);
    close_connection(&c);
}

/* The CQ is never destroyed, so nothing ever waits for the count to come out even. */
static void ack_each_completion(void)
{
    struct connection c = connection(ibv_create_comp_channel(pd->context));
    CHECK(ibv_req_notify_cq(c.cq, 0) == 0);
    CHECK(try_write(&c, 0) == 0 && try_write(&c, 1) == 0);
    CHECK(ibv_get_cq_event(c.cq->channel, &c.cq, &(void *){0}) == 0);
    for (int i = 0; i < 2; i++) {
        wait_for_completion(&c);
        ibv_ack_cq_events(c.cq, 1);
    }
}

/* Waste. */

static void leak_cq(void)
{
    struct connection c = connection(NULL);
    ibv_destroy_cq(c.cq);
    ibv_destroy_qp(c.qp);
}

static void destroy_cq_again(void)
{
    struct connection c = connection(NULL);
    CHECK(ibv_destroy_cq(c.cq) == EBUSY);
    close_connection(&c);
}

static void receive_after(useconds_t delay)
{
    struct connection c = connection(NULL);
    post_send(&c, IBV_WR_SEND, 0, NULL, 0, 0);
    usleep(delay);
    post_recv(&c, 0, NULL, 0);
    wait_for_completion(&c);
    wait_for_completion(&c);
}

static void receive_seconds_late(void) { receive_after(1500000); }
static void receive_a_little_late(void) { receive_after(50000); }

/* Memory. */

static char *map(void *at, size_t length)
{
    return mmap(at, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
}

/* Has the NIC write `value` to a region's first byte, if it is not 0, and read that byte back. */
static char through_nic(struct connection c, struct ibv_mr *region, size_t offset, char value)
{
    c.peer.address = (uintptr_t)region->addr;
    c.peer.rkey = region->rkey;
    if ((memory[0] = value)) {
        post_send(&c, IBV_WR_RDMA_WRITE, 0, memory, 1, offset);
        wait_for_completion(&c);
    }
    post_send(&c, IBV_WR_RDMA_READ, 0, memory + 64, 1, offset);
    wait_for_completion(&c);
    return memory[64];
}

/* MR-5: `replace` puts fresh memory in the place of the second of two pages. */
static void keeps_old_pages(char *pages, void (*replace)(char *))
{
    struct connection c = connection(NULL);
    struct ibv_mr *old = register_memory(pd, pages, 2 * PAGE);
    pages[PAGE] = 'o';
    replace(pages + PAGE);
    CHECK(pages[PAGE] == 0);
    pages[0] = pages[PAGE] = 'n';
    CHECK(through_nic(c, old, 0, 0) == 'n' && through_nic(c, old, PAGE, 0) == 'o');
    CHECK(through_nic(c, old, PAGE, 'w') == 'w' && pages[PAGE] == 'n');
    CHECK(through_nic(c, register_memory(pd, pages, 2 * PAGE), PAGE, 0) == 'n');
}

static void by_munmap(char *page) { CHECK(munmap(page, PAGE) == 0 && map(page, PAGE) == page); }
static void by_mmap(char *page) { CHECK(map(page, PAGE) == page); }
static void by_madvise(char *page) { CHECK(madvise(page, PAGE, MADV_DONTNEED) == 0); }
static void by_brk(char *page) { CHECK(brk(page) == 0 && brk(page + PAGE) == 0); }

static void by_mremap(char *page)
{
    CHECK(mremap(page, PAGE, 64 * PAGE, MREMAP_MAYMOVE) != page);
    by_mmap(page);
}

static void stale_by_munmap(void) { keeps_old_pages(map(NULL, 3 * PAGE), by_munmap); }
static void stale_by_mmap(void) { keeps_old_pages(map(NULL, 3 * PAGE), by_mmap); }
static void stale_by_madvise(void) { keeps_old_pages(map(NULL, 3 * PAGE), by_madvise); }
static void stale_by_mremap(void) { keeps_old_pages(map(NULL, 3 * PAGE), by_mremap); }
static void stale_by_brk(void) { keeps_old_pages(sbrk(2 * PAGE), by_brk); }

static void grow_in_place(void)
{
    char *page = map(NULL, 2 * PAGE);
    struct ibv_mr *region = register_memory(pd, page, PAGE);
    CHECK(munmap(page + PAGE, PAGE) == 0 && mremap(page, PAGE, 2 * PAGE, MREMAP_MAYMOVE) == page);
    CHECK(through_nic(connection(NULL), region, 0, 'w') == *page);
}

static void drop_shared_pages(void)
{
    char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct ibv_mr *region = register_memory(pd, page, PAGE);
    by_madvise(page);
    CHECK(through_nic(connection(NULL), region, 0, 'w') == *page);
}

/* OK-3, OK-9. */
static void tear_down_backwards(void)
{
    struct connection c = connection(NULL);
    char *mapped = map(NULL, PAGE), *allocated = malloc(PAGE);
    c.mr = register_memory(pd, allocated, PAGE);
    post_recv(&c, 0, allocated, PAGE);
    post_send(&c, IBV_WR_RDMA_READ, 0, allocated, 64, 0);
    free(allocated);
    c.mr = register_memory(pd, mapped, PAGE);
    post_send(&c, IBV_WR_RDMA_WRITE, 0, mapped, PAGE, 0);
    CHECK(munmap(mapped, PAGE) == 0 && ibv_dereg_mr(c.mr) == 0);
    usleep(10000);
    close_connection(&c);
}

/* The heap stays mapped, so a cached region stays good. */
static void reuse_freed_buffer(void)
{
    struct connection c = connection(NULL);
    char *buffer = malloc(PAGE);
    c.mr = register_memory(pd, buffer, PAGE);
    for (int round = 0; round < 3; round++) {
        post_send(&c, IBV_WR_RDMA_READ, 0, buffer, PAGE, 0);
        wait_for_completion(&c);
        free(buffer);
        CHECK((buffer = malloc(PAGE)) == c.mr->addr);
    }
}

/* What only a ConnectX forgives. */

static struct connection with_grant(uint32_t *granted)
{
    struct ibv_qp_cap cap = depth(DEPTH + 1);
    struct connection c = loopback(&cap, NULL);
    *granted = cap.max_send_wr;
    return c;
}

static void assume_grant(void)
{
    struct connection c = with_grant(&(uint32_t){0});
    for (int i = 0; i < DEPTH + 2; i++)
        CHECK(try_write(&c, i) == 0);
}

static void read_grant(void)
{
    uint32_t granted;
    struct connection c = with_grant(&granted);
    for (uint32_t i = 0; i < granted; i++)
        CHECK(try_write(&c, i) == 0);
}

static void read_with_no_depth(void)
{
    struct connection c = create_connection(mr, 1, 1);
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR, .path_mtu = IBV_MTU_1024, .dest_qp_num = c.self.qp_num, .max_dest_rd_atomic = 1,
        .ah_attr = { .port_num = NIC_PORT, .is_global = 1, .grh = { .dgid = c.self.gid, .sgid_index = GID_INDEX } },
        .timeout = 14, .retry_cnt = 7,
    };
    CHECK(ibv_modify_qp(c.qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                        IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
    attr.qp_state = IBV_QPS_RTS;
    CHECK(ibv_modify_qp(c.qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                        IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC) == 0);
    c.peer = c.self;
    post_send(&c, IBV_WR_RDMA_READ, 0, memory, 8, 64);
    wait_for_completion(&c);
}

static void destroy_ah_early(void)
{
    struct connection c = connection(NULL);
    struct ibv_qp *qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){
        .qp_type = IBV_QPT_UD, .send_cq = c.cq, .recv_cq = c.cq, .cap = depth(1), .sq_sig_all = 1 });
    struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = NIC_PORT };
    CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY) == 0);
    attr.qp_state = IBV_QPS_RTR;
    CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE) == 0);
    attr.qp_state = IBV_QPS_RTS;
    CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN) == 0);
    struct ibv_ah *ah = ibv_create_ah(pd, &(struct ibv_ah_attr){
        .port_num = NIC_PORT, .is_global = 1, .grh = { .dgid = c.peer.gid, .sgid_index = GID_INDEX } });
    struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_SEND, .wr.ud = { ah, qp->qp_num, 0 } };
    CHECK(ibv_post_send(qp, &wr, &bad) == 0 && ibv_destroy_ah(ah) == 0);
    wait_for_completion(&c);
}

static void swap_keys(void)
{
    struct connection c = connection(NULL);
    mr->lkey = mr->rkey;
    CHECK(try_write(&c, 0) == 0);
    next_status(&c);
}

static void arm_late(void)
{
    struct connection c = connection(ibv_create_comp_channel(pd->context));
    CHECK(try_write(&c, 0) == 0);
    usleep(100000);
    CHECK(ibv_req_notify_cq(c.cq, 0) == 0);
    CHECK(ibv_get_cq_event(c.cq->channel, &c.cq, &(void *){0}) == 0);
}

static void fetch_into_long_buffer(void)
{
    struct connection c = connection(NULL);
    struct ibv_sge sge = { (uintptr_t)memory + 64, 64, mr->lkey };
    struct ibv_send_wr *bad, wr = {
        .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .send_flags = IBV_SEND_SIGNALED, .sg_list = &sge, .num_sge = 1,
        .wr.atomic = { .remote_addr = c.peer.address, .rkey = c.peer.rkey },
    };
    CHECK(ibv_post_send(c.qp, &wr, &bad) == 0);
    wait_for_completion(&c);
}

static void receive_past_the_region(void)
{
    struct connection c = connection(NULL);
    post_recv(&c, 0, memory + sizeof memory - 64, 128);
    post_send(&c, IBV_WR_SEND, 0, memory, 8, 0);
    wait_for_completion(&c);
    wait_for_completion(&c);
}

/* Each of these writes a page of ones, and takes something else as the sign that all has landed. */
static void trust(void (*await_sign)(struct connection *))
{
    struct connection c = connection(NULL);
    memset(memory, 1, PAGE);
    post_send(&c, IBV_WR_RDMA_WRITE, 0, memory, PAGE, PAGE);
    await_sign(&c);
    CHECK(memcmp(memory, memory + PAGE, PAGE) == 0);
}

static void await_byte(size_t offset)
{
    while (!((volatile char *)memory)[offset])
        sched_yield();
}

static void last_byte(struct connection *c) { (void)c, await_byte(2 * PAGE - 1); }

static void later_write(struct connection *c)
{
    post_send(c, IBV_WR_RDMA_WRITE, 0, memory, 1, 3 * PAGE);
    await_byte(3 * PAGE);
}

static void unrelated_read(struct connection *c)
{
    post_send(c, IBV_WR_RDMA_READ, 0, memory + 3 * PAGE, 1, 4 * PAGE);
    wait_for_completion(c);
    wait_for_completion(c);
}

static void other_qp(struct connection *c)
{
    struct connection other = connection(NULL);
    wait_for_completion(c);
    post_recv(&other, 0, NULL, 0);
    post_send(&other, IBV_WR_SEND, 0, NULL, 0, 0);
    wait_for_completion(&other);
    wait_for_completion(&other);
}

static void trust_last_byte(void) { trust(last_byte); }
static void trust_later_write(void) { trust(later_write); }
static void trust_unrelated_read(void) { trust(unrelated_read); }
static void trust_other_qp(void) { trust(other_qp); }

MAIN(CASE(ignore_refusals), CASE(probe_depth), CASE(count_by_bad_wr), CASE(overrun_by_flushes),
     CASE(set_wide_timer), CASE(send_too_much), CASE(poll_destroyed_cq), CASE(poll_before_the_last_ack),
     CASE(forget_async_ack), CASE(stale_by_munmap), CASE(stale_by_mmap), CASE(stale_by_madvise),
     CASE(stale_by_mremap), CASE(stale_by_brk), CASE(grow_in_place), CASE(drop_shared_pages),
     CASE(tear_down_backwards), CASE(reuse_freed_buffer), CASE(assume_grant), CASE(read_grant),
     CASE(read_with_no_depth), CASE(destroy_ah_early), CASE(swap_keys), CASE(arm_late),
     CASE(fetch_into_long_buffer), CASE(receive_past_the_region), CASE(trust_last_byte),
     CASE(trust_later_write), CASE(trust_unrelated_read), CASE(trust_other_qp),
     CASE(ack_each_completion), CASE(receive_seconds_late), CASE(receive_a_little_late),
     CASE(free_among_many_regions), CASE(leak_cq), CASE(destroy_cq_again), CASE(count_drops), CASE(tolerate_drops), CASE(test_the_wrong_sign),
     CASE(drop_heartbeats), CASE(drop_data_after_heartbeats))
