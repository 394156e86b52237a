/* Work queue entries written by hand, and completions read from the ring. */
#include "../verbs/loopback.h"
#include <emmintrin.h>
#include <endian.h>
#include <infiniband/mlx5dv.h>

enum { DEPTH = 4, BLOCK = MLX5_SEND_WQE_BB };

static struct connection c;
static struct mlx5dv_qp qp;
static struct mlx5dv_cq cq;
static unsigned blocks, receives, consumed;

static void map_queues(struct ibv_comp_channel *channel)
{
    c = loopback(&(struct ibv_qp_cap){ DEPTH, DEPTH, 1, 1, 32 }, channel);
    struct mlx5dv_obj objects = { .qp = { c.qp, &qp }, .cq = { c.cq, &cq } };
    CHECK(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ) == 0);
}

/* `entry` has room for a control segment, which this fills in. */
static void ring(uint8_t opcode, void *entry, size_t size, uint32_t immediate)
{
    mlx5dv_set_ctrl_seg(entry, blocks, opcode, 0, c.qp->qp_num, MLX5_WQE_CTRL_CQ_UPDATE, size / 16, 0, immediate);
    for (size_t at = 0; at < size; at += BLOCK)
        memcpy((char *)qp.sq.buf + blocks++ % qp.sq.wqe_cnt * BLOCK, (char *)entry + at, size - at < BLOCK ? size - at : BLOCK);
    __atomic_store_n(&qp.dbrec[MLX5_SND_DBR], htobe32(blocks & 0xffff), __ATOMIC_RELEASE);
    *(volatile uint64_t *)qp.bf.reg = *(uint64_t *)entry; /* the doorbell */
}

static void ring_bare(uint8_t opcode) { ring(opcode, (uint64_t[2]){0}, 16, 0); }

static void ring_receive(void *buffer, uint32_t length)
{
    mlx5dv_set_data_seg((void *)((char *)qp.rq.buf + receives++ % qp.rq.wqe_cnt * qp.rq.stride), length, mr->lkey, (uintptr_t)buffer);
    __atomic_store_n(&qp.dbrec[MLX5_RCV_DBR], htobe32(receives & 0xffff), __ATOMIC_RELEASE);
}

static struct mlx5_cqe64 peek(void)
{
    struct mlx5_cqe64 *entry = (struct mlx5_cqe64 *)cq.buf + consumed % cq.cqe_cnt;
    for (;;) {
        uint8_t last = __atomic_load_n(&entry->op_own, __ATOMIC_ACQUIRE);
        if (last >> 4 != MLX5_CQE_INVALID && (last & 1) == !!(consumed & cq.cqe_cnt))
            return consumed++, *entry;
    }
}

static struct mlx5_cqe64 take(void)
{
    struct mlx5_cqe64 entry = peek();
    __atomic_store_n(&cq.dbrec[0], htobe32(consumed), __ATOMIC_RELEASE);
    return entry;
}

static void expect_error(unsigned index, uint8_t syndrome)
{
    union { struct mlx5_cqe64 plain; struct mlx5_err_cqe error; } entry = { take() };
    CHECK(mlx5dv_get_cqe_opcode(&entry.plain) == MLX5_CQE_REQ_ERR);
    CHECK(entry.error.syndrome == syndrome && be16toh(entry.error.wqe_counter) == index);
}

/* Entries of three blocks, so that they straddle the ring's end. */
static void laps(void)
{
    map_queues(NULL);
    for (unsigned round = 0; round < 2 * cq.cqe_cnt + 3; round++) {
        struct {
            struct mlx5_wqe_ctrl_seg control;
            uint32_t inline_length;
            char header[108];
            struct mlx5_wqe_data_seg data;
        } entry = { .inline_length = htobe32(MLX5_INLINE_SEG | 100) };
        char *source = memory + 2000, *target = memory + 4096;
        unsigned index = blocks;
        memset(entry.header, round, 100);
        memset(source, round + 1, 2000);
        mlx5dv_set_data_seg(&entry.data, 2000, mr->lkey, (uintptr_t)source);
        ring_receive(target, 4096);
        ring(MLX5_OPCODE_SEND_IMM, &entry, sizeof entry, htobe32(round));
        struct mlx5_cqe64 both[2] = { take() };
        both[1] = take();
        int first_is_send = mlx5dv_get_cqe_opcode(both) == MLX5_CQE_REQ;
        struct mlx5_cqe64 sent = both[!first_is_send], got = both[first_is_send];
        CHECK(mlx5dv_get_cqe_opcode(&sent) == MLX5_CQE_REQ && be16toh(sent.wqe_counter) == index);
        CHECK(be32toh(sent.sop_drop_qpn) == (MLX5_OPCODE_SEND_IMM << 24 | c.qp->qp_num));
        CHECK(mlx5dv_get_cqe_opcode(&got) == MLX5_CQE_RESP_SEND_IMM && be16toh(got.wqe_counter) == round);
        CHECK(be32toh(got.byte_cnt) == 2100 && be32toh(got.imm_inval_pkey) == round);
        CHECK(memcmp(target, entry.header, 100) == 0 && memcmp(target + 100, source, 2000) == 0);
    }
}

static void reset_and_reconnect(void)
{
    CHECK(ibv_modify_qp(c.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET }, IBV_QP_STATE) == 0);
    connect_to_self(c.qp);
    blocks = 0;
}

static void malformed(void)
{
    map_queues(NULL);
    /* No such opcode, and a WRITE with no remote address. */
    for (int i = 0; i < 2; i++) {
        ring_bare(MLX5_OPCODE_NOP);
        ring_bare(i ? MLX5_OPCODE_RDMA_WRITE : 0x7e);
        ring_bare(MLX5_OPCODE_NOP);
        CHECK(take().op_own >> 4 == MLX5_CQE_REQ);
        expect_error(1, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
        expect_error(2, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
        reset_and_reconnect();
    }
    /* A length of 0 means 2 GiB. */
    struct { struct mlx5_wqe_ctrl_seg control; struct mlx5_wqe_data_seg data; } entry;
    mlx5dv_set_data_seg(&entry.data, 0, mr->lkey, (uintptr_t)memory);
    ring(MLX5_OPCODE_SEND, &entry, sizeof entry, 0);
    expect_error(0, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
}

static void events(void)
{
    struct ibv_comp_channel *channel = ibv_create_comp_channel(pd->context);
    map_queues(channel);
    for (unsigned round = 0; round < 6; round++) {
        /* In odd rounds the completion is there before the CQ is armed. */
        if (round % 2)
            ring_bare(MLX5_OPCODE_NOP), usleep(100000);
        __atomic_store_n(&cq.dbrec[1], htobe32(round % 4 << 28 | consumed), __ATOMIC_RELEASE);
        if (round % 2 == 0)
            usleep(10), ring_bare(MLX5_OPCODE_NOP);
        struct ibv_cq *fired;
        void *context;
        CHECK(ibv_get_cq_event(channel, &fired, &context) == 0 && fired == c.cq);
        ibv_ack_cq_events(fired, 1);
        CHECK(be16toh(take().wqe_counter) == round);
    }
}

/* It reads the ring itself, and leaves arming to the library. */
static void events_by_verbs(void)
{
    struct ibv_comp_channel *channel = ibv_create_comp_channel(pd->context);
    map_queues(channel);
    for (unsigned round = 0; round < 3; round++) {
        ring_bare(MLX5_OPCODE_NOP), usleep(100000);
        struct ibv_cq *fired;
        void *context;
        CHECK(ibv_req_notify_cq(c.cq, 0) == 0 && ibv_get_cq_event(channel, &fired, &context) == 0);
        ibv_ack_cq_events(fired, 1);
        CHECK(be16toh(take().wqe_counter) == round);
    }
}

/* Queues whose rings were only looked at still work through verbs. */
static void verbs_after_mapping(void)
{
    map_queues(NULL);
    for (unsigned round = 0; round < 3 * cq.cqe_cnt; round++) {
        struct ibv_send_wr wr = { .wr_id = 1000 + round, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED }, *bad;
        CHECK(ibv_post_send(c.qp, &wr, &bad) == 0);
        struct ibv_wc wc;
        if (round < 2 * cq.cqe_cnt) {
            while (ibv_poll_cq(c.cq, 1, &wc) == 0) {}
            CHECK(wc.status == IBV_WC_SUCCESS && wc.wr_id == wr.wr_id);
            consumed++;
        } else {
            CHECK(be16toh(take().wqe_counter) == round);
            usleep(1);
        }
    }
}

static void forgets_consumer_index(void)
{
    map_queues(NULL);
    for (unsigned round = 0; round <= cq.cqe_cnt; round++)
        ring_bare(MLX5_OPCODE_NOP), peek();
}

static void swapped_key(void)
{
    map_queues(NULL);
    struct { struct mlx5_wqe_ctrl_seg control; struct mlx5_wqe_raddr_seg remote; struct mlx5_wqe_data_seg data; } entry = {0};
    entry.remote = (struct mlx5_wqe_raddr_seg){ htobe64((uintptr_t)memory), htobe32(mr->rkey) };
    mlx5dv_set_data_seg(&entry.data, 8, mr->rkey, (uintptr_t)memory);
    ring_bare(MLX5_OPCODE_NOP);
    ring(MLX5_OPCODE_RDMA_WRITE, &entry, sizeof entry, 0); /* the culprit */
    ring_bare(MLX5_OPCODE_NOP);
    take();
    exit(take().op_own >> 4 == MLX5_CQE_REQ_ERR);
}

/* Each WRITE has a source and a target of its own. */
static void ring_write(int round)
{
    struct { struct mlx5_wqe_ctrl_seg control; struct mlx5_wqe_raddr_seg remote; struct mlx5_wqe_data_seg data; } entry = {0};
    entry.remote = (struct mlx5_wqe_raddr_seg){ htobe64((uintptr_t)memory + 32768 + 256 * round), htobe32(mr->rkey) };
    mlx5dv_set_data_seg(&entry.data, 256, mr->lkey, (uintptr_t)memory + 256 * round);
    ring(MLX5_OPCODE_RDMA_WRITE, &entry, sizeof entry, 0);
}

/* The poll and the change are in one turn. */
static void reuses_its_source(void)
{
    map_queues(NULL);
    for (int round = 0; round < 50; round++)
        ring_write(round), take(), memset(memory + 256 * round, 1, 256), usleep(1);
}

static void reuses_its_source_early(void)
{
    map_queues(NULL);
    ring_write(0), memset(memory, 1, 256), take();
}

enum { KLM = 2, KSM = 3, KEY_START = 0x7000, KEY_TAG = 5 };

/* A key of 32 bytes, whose halves are at offsets 200 and 100. The indices are those of words in the command. */
static struct mlx5dv_devx_obj *indirect_key(int mode, uint32_t over, uint32_t *key)
{
    struct mlx5dv_pd domain;
    CHECK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .pd = { pd, &domain } }, MLX5DV_OBJ_PD) == 0);
    uint32_t out[4], in[76] = { [0] = 0x200 << 16, [4] = 0x7c00 | mode << 8, [5] = 0xffffff00 | KEY_TAG, [7] = domain.pdn, [9] = KEY_START, [11] = 32, [18] = 4, [24] = 2 };
    for (int i = 0; i < 68; i++)
        in[i] = htobe32(in[i]);
    for (int i = 0; i < 2; i++)
        mlx5dv_set_data_seg((void *)&in[68 + 4 * i], mode == KLM ? 16 : 0, over, (uintptr_t)memory + 200 - 100 * i);
    struct mlx5dv_devx_obj *object = mlx5dv_devx_obj_create(pd->context, in, sizeof in, out, sizeof out);
    *key = be32toh(out[2]) << 8 | KEY_TAG;
    return object;
}

static struct mlx5_cqe64 read_through(uint32_t key)
{
    struct { struct mlx5_wqe_ctrl_seg control; struct mlx5_wqe_raddr_seg remote; struct mlx5_wqe_data_seg data; } entry = {0};
    entry.remote = (struct mlx5_wqe_raddr_seg){ htobe64(KEY_START + 13), htobe32(key) };
    mlx5dv_set_data_seg(&entry.data, 6, mr->lkey, (uintptr_t)memory);
    ring(MLX5_OPCODE_RDMA_READ, &entry, sizeof entry, 0);
    return take();
}

static void indirect_keys(void)
{
    map_queues(NULL);
    memcpy(memory + 213, "abc", 3), memcpy(memory + 100, "def", 3);
    uint32_t key;
    for (int mode = KLM; mode <= KSM; mode++) {
        struct mlx5dv_devx_obj *object = indirect_key(mode, mr->lkey, &key);
        memset(memory, 0, 6);
        CHECK(object && read_through(key).op_own >> 4 == MLX5_CQE_REQ && memcmp(memory, "abcdef", 6) == 0);
        CHECK(mlx5dv_devx_obj_destroy(object) == 0);
    }
    CHECK(read_through(key).op_own >> 4 == MLX5_CQE_REQ_ERR);
    CHECK(!indirect_key(KSM, key, &key) && errno == EINVAL);
}

static void nested_key(void)
{
    uint32_t key;
    CHECK(indirect_key(KSM, mr->lkey, &key));
    exit(!indirect_key(KSM, key, &key) && errno == EOPNOTSUPP);
}

static void forgets_doorbell(void)
{
    map_queues(NULL);
    ring_bare(MLX5_OPCODE_NOP);
    take();
    qp.bf.reg = &(uint64_t){0};
    ring_bare(MLX5_OPCODE_NOP);
    take();
}

/* By a whole entry, as with BlueFlame, or by its first words. */
static void rings_in_other_ways(void)
{
    map_queues(NULL);
    void *reg = qp.bf.reg;
    qp.bf.reg = &(uint64_t){0};
    for (int round = 0; round < 10; round++) {
        char *entry = (char *)qp.sq.buf + blocks % qp.sq.wqe_cnt * BLOCK, *half = (char *)reg + round % 2 * qp.bf.size;
        volatile size_t size = BLOCK;
        size_t left = BLOCK;
        ring_bare(MLX5_OPCODE_NOP);
        for (int i = 0; round % 5 == 0 && i < 4; i++)
            ((volatile __m128i *)half)[i] = ((__m128i *)entry)[i];
        for (int i = 0; round % 5 == 1 && i < 2; i++)
            ((volatile uint32_t *)half)[i] = ((uint32_t *)entry)[i];
        if (round % 5 == 2)
            memcpy(half, entry, size);
        if (round % 5 == 3)
            __atomic_store_n((uint64_t *)half, *(uint64_t *)entry, __ATOMIC_SEQ_CST);
        if (round % 5 == 4)
            __asm__ volatile("rep movsb" : "+D"(half), "+S"(entry), "+c"(left) : : "memory");
        CHECK(round % 5 != 4 || (left == 0 && (uintptr_t)half % 256 == BLOCK));
        take();
    }
}

/* Two QPs have an entry in one turn, and the doorbell names only the second. */
static void rings_the_wrong_doorbell(void)
{
    rings_in_other_ways();
    struct mlx5dv_cq first = cq;
    struct mlx5dv_qp unrung = qp;
    uint32_t qpn = c.qp->qp_num, index = blocks;
    map_queues(NULL);
    mlx5dv_set_ctrl_seg((void *)((char *)unrung.sq.buf + index % unrung.sq.wqe_cnt * BLOCK), index, MLX5_OPCODE_NOP, 0, qpn, MLX5_WQE_CTRL_CQ_UPDATE, 1, 0, 0);
    __atomic_store_n(&unrung.dbrec[MLX5_SND_DBR], htobe32(index + 1), __ATOMIC_RELEASE);
    blocks = 0;
    ring_bare(MLX5_OPCODE_NOP);
    cq = first;
    take();
}

static void lacking_opcode(void)
{
    map_queues(NULL);
    ring_bare(MLX5_OPCODE_UMR);
    exit(take().op_own >> 4 == MLX5_CQE_REQ_ERR);
}

static void unknown_command(void)
{
    uint32_t in[4] = { htobe32(0x930 << 16) }, out[4];
    exit(!mlx5dv_devx_obj_create(pd->context, in, sizeof in, out, sizeof out) && errno == EOPNOTSUPP);
}

MAIN(CASE(laps), CASE(malformed), CASE(events), CASE(events_by_verbs), CASE(verbs_after_mapping), CASE(forgets_consumer_index), CASE(swapped_key),
     CASE(reuses_its_source), CASE(reuses_its_source_early), CASE(indirect_keys), CASE(nested_key), CASE(forgets_doorbell),
     CASE(rings_the_wrong_doorbell), CASE(rings_in_other_ways), CASE(lacking_opcode), CASE(unknown_command))
