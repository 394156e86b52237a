/* Verbs beyond the basic ones, and how the kernel treats handles. */
#define _GNU_SOURCE
#include "../verbs/loopback.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>

static struct connection self(void) { return loopback(&(struct ibv_qp_cap){ 4, 4, 1, 1, 32 }, NULL); }

static int run(struct connection *c, struct ibv_send_wr wr)
{
    struct ibv_send_wr *bad;
    struct ibv_wc wc;
    wr.send_flags |= IBV_SEND_SIGNALED;
    CHECK(ibv_post_send(c->qp, &wr, &bad) == 0);
    while (ibv_poll_cq(c->cq, 1, &wc) == 0) {}
    return wc.status;
}

/* READs 8 bytes into `memory`. */
static int fetch(struct connection *c, uint64_t address, uint32_t rkey)
{
    struct ibv_sge sge = { (uintptr_t)memory, 8, mr->lkey };
    return run(c, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_READ, .sg_list = &sge, .num_sge = 1, .wr.rdma = { address, rkey } });
}

static void unknown_handles(void)
{
    struct connection c = self();
    struct ibv_context *own = pd->context, *other = ibv_open_device(own->device);
    struct ibv_pd *spare = ibv_alloc_pd(own);
#define REFUSED(destroy, object) \
    do { \
        object->handle += 1000; \
        CHECK(destroy(object) == ENOENT); \
        object->handle -= 1000, object->context = other; \
        CHECK(destroy(object) == ENOENT); \
        object->context = own; \
        CHECK(destroy(object) == 0); \
    } while (0)
    REFUSED(ibv_destroy_qp, c.qp);
    REFUSED(ibv_destroy_cq, c.cq);
    REFUSED(ibv_dereg_mr, mr);
    REFUSED(ibv_dealloc_pd, spare);
}

static void posts_ignore_handles(void)
{
    struct connection c = self();
    struct ibv_mr *region = ibv_reg_mr(pd, memory + 64, 8, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    struct ibv_mw *window = ibv_alloc_mw(pd, IBV_MW_TYPE_2);
    struct ibv_ah_attr path = { .is_global = 1, .port_num = NIC_PORT, .grh = { .dgid = c.peer.gid, .sgid_index = GID_INDEX } };
    struct ibv_ah *ah = ibv_create_ah(pd, &path);
    CHECK(region && window && ah);
    region->handle = window->handle = ah->handle = c.cq->handle = c.qp->handle = -1;
    uint32_t rkey = ibv_inc_rkey(window->rkey);
    struct ibv_send_wr bind = { .opcode = IBV_WR_BIND_MW, .bind_mw = { window, rkey, { region, (uintptr_t)region->addr, 8, IBV_ACCESS_REMOTE_READ } } };
    CHECK(run(&c, bind) == IBV_WC_SUCCESS && fetch(&c, (uintptr_t)region->addr, rkey) == IBV_WC_SUCCESS);

    struct connection d = { .cq = ibv_create_cq(pd->context, 4, NULL, NULL, 0) };
    d.qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .qp_type = IBV_QPT_UD, .send_cq = d.cq, .recv_cq = d.cq, .cap = depth(1) });
    int masks[] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN };
    for (int i = 0; i < 3; i++)
        CHECK(ibv_modify_qp(d.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT + i, .port_num = NIC_PORT }, IBV_QP_STATE | masks[i]) == 0);
    CHECK(run(&d, (struct ibv_send_wr){ .opcode = IBV_WR_SEND, .wr.ud = { ah, 1, 0 } }) == IBV_WC_SUCCESS);
}

static void parent_domains(void)
{
    struct ibv_td *td = ibv_alloc_td(pd->context, &(struct ibv_td_init_attr){0});
    struct ibv_pd *inner = pd;
    CHECK(td && (pd = ibv_alloc_parent_domain(pd->context, &(struct ibv_parent_domain_init_attr){ inner, td })));
    struct connection c = self();
    CHECK(fetch(&c, (uintptr_t)memory + 8, mr->rkey) == IBV_WC_SUCCESS);
    CHECK(ibv_dealloc_td(td) == EBUSY && ibv_dealloc_pd(pd) == EBUSY);
    CHECK(ibv_destroy_qp(c.qp) == 0 && ibv_dereg_mr(mr) == 0 && ibv_dealloc_pd(inner) == EBUSY);
    CHECK(ibv_dealloc_pd(pd) == 0 && ibv_dealloc_td(td) == 0 && ibv_dealloc_pd(inner) == 0);
}

static void device_memory(void)
{
    struct connection c = self();
    struct ibv_device_attr_ex device;
    CHECK(ibv_query_device_ex(pd->context, NULL, &device) == 0);
    struct ibv_dm *dm = ibv_alloc_dm(pd->context, &(struct ibv_alloc_dm_attr){ device.max_dm_size });
    CHECK(dm && !ibv_alloc_dm(pd->context, &(struct ibv_alloc_dm_attr){ 4 }) && errno == ENOMEM);
    struct ibv_mr *region = ibv_reg_dm_mr(pd, dm, 64, 64, IBV_ACCESS_ZERO_BASED | IBV_ACCESS_REMOTE_READ);
    CHECK(region && ibv_memcpy_to_dm(dm, 72, "on a NIC", 8) == 0);
    CHECK(fetch(&c, 8, region->rkey) == IBV_WC_SUCCESS && memcmp(memory, "on a NIC", 8) == 0);
    CHECK(ibv_free_dm(dm) == EBUSY && ibv_dereg_mr(region) == 0 && ibv_free_dm(dm) == 0);
    CHECK(ibv_alloc_dm(pd->context, &(struct ibv_alloc_dm_attr){ 4 }));
}

static uint64_t ticks(void)
{
    struct ibv_values_ex values = { IBV_VALUES_MASK_RAW_CLOCK };
    CHECK(ibv_query_rt_values_ex(pd->context, &values) == 0);
    return values.raw_clock.tv_nsec;
}

static void timestamps(void)
{
    struct ibv_cq_init_attr_ex attr = { .cqe = 4, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK };
    struct ibv_cq_ex *cq = ibv_create_cq_ex(pd->context, &attr);
    struct ibv_cq *plain = ibv_cq_ex_to_cq(cq);
    struct connection c = connect_to_self(ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .qp_type = IBV_QPT_RC, .send_cq = plain, .recv_cq = plain, .cap = depth(1) }));
    uint64_t before = ticks(), day = time(NULL);
    CHECK(ibv_post_send(c.qp, &(struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED }, &(struct ibv_send_wr *){0}) == 0);
    sleep(100);
    CHECK(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}) == 0);
    uint64_t at = ibv_wc_read_completion_ts(cq), second = ibv_wc_read_completion_wallclock_ns(cq) / 1000000000;
    ibv_end_poll(cq);
    CHECK(before < at && at + 50e9 < ticks() && day <= second && second < day + 50);
}

/* A pinned region would keep the old page. */
static void paging_follows_mappings(void)
{
    struct connection c = self();
    struct ibv_mr *all = ibv_reg_mr(pd, NULL, SIZE_MAX, IBV_ACCESS_ON_DEMAND | IBV_ACCESS_REMOTE_READ);
    char *page = NULL;
    CHECK(all);
    for (char mark = 1; mark < 3; mark++) {
        page = mmap(page, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (page ? MAP_FIXED : 0), -1, 0);
        page[0] = mark;
        CHECK(fetch(&c, (uintptr_t)page, all->rkey) == IBV_WC_SUCCESS && memory[0] == mark);
    }
    CHECK(munmap(page, 4096) == 0 && fetch(&c, (uintptr_t)page, all->rkey) != IBV_WC_SUCCESS);
}

static void xrc_domains_are_shared_by_file(void)
{
    struct ibv_context *other = ibv_open_device(pd->context->device);
    struct ibv_xrcd_init_attr attr = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, open("/dev/shm/domain", O_CREAT | O_RDWR, 0600), 0 };
    CHECK(!ibv_open_xrcd(pd->context, &attr) && errno == EAGAIN);
    attr.oflags = O_CREAT | O_EXCL;
    struct ibv_xrcd *first = ibv_open_xrcd(pd->context, &attr);
    CHECK(first && !ibv_open_xrcd(other, &attr) && errno == EINVAL);
    attr.oflags = 0;
    struct ibv_xrcd *second = ibv_open_xrcd(other, &attr);
    struct ibv_cq *cq = ibv_create_cq(other, 4, NULL, NULL, 0);
    struct ibv_srq_init_attr_ex shared = { .attr = { 1, 1 }, .comp_mask = 15, IBV_SRQT_XRC, ibv_alloc_pd(other), second, cq };
    struct ibv_srq *srq = ibv_create_srq_ex(other, &shared);
    struct ibv_qp *target = ibv_create_qp_ex(pd->context, &(struct ibv_qp_init_attr_ex){ .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = first });
    struct connection c = { .cq = ibv_create_cq(pd->context, 4, NULL, NULL, 0) };
    c.qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .qp_type = IBV_QPT_XRC_SEND, .send_cq = c.cq, .cap = depth(1) });
    struct ibv_send_wr wr = { .opcode = IBV_WR_SEND };
    CHECK(srq && target && c.qp && ibv_get_srq_num(srq, &wr.qp_type.xrc.remote_srqn) == 0);
    for (int i = 0; i < 2; i++) {
        struct connection end = { .qp = i ? target : c.qp, .peer.qp_num = (i ? c.qp : target)->qp_num };
        struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = NIC_PORT };
        CHECK(ibv_modify_qp(end.qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
        CHECK(ibv_query_gid(other, NIC_PORT, GID_INDEX, &end.peer.gid) == 0);
        make_ready(&end, IBV_MTU_1024);
    }
    CHECK(ibv_post_srq_recv(srq, &(struct ibv_recv_wr){ .wr_id = 7 }, &(struct ibv_recv_wr *){0}) == 0);
    CHECK(run(&c, wr) == IBV_WC_SUCCESS);
    struct ibv_wc wc;
    while (ibv_poll_cq(cq, 1, &wc) == 0) {}
    CHECK(wc.status == IBV_WC_SUCCESS && wc.wr_id == 7 && wc.qp_num == target->qp_num);
    CHECK(ibv_close_xrcd(first) == EBUSY && ibv_destroy_qp(target) == 0 && ibv_close_xrcd(first) == 0);
    CHECK(ibv_close_xrcd(second) == EBUSY && ibv_destroy_srq(srq) == 0 && ibv_close_xrcd(second) == 0);
}

/* As NCCL finds it. */
static void loaded_by_name(void)
{
    _Bool (*is_supported)(void *) = dlvsym(dlopen("libmlx5.so.1", RTLD_NOW), "mlx5dv_is_supported", "MLX5_1.8");
    CHECK(is_supported && is_supported(pd->context->device));
}

MAIN(CASE(unknown_handles), CASE(posts_ignore_handles), CASE(parent_domains), CASE(device_memory), CASE(timestamps),
     CASE(paging_follows_mappings), CASE(xrc_domains_are_shared_by_file), CASE(loaded_by_name))
