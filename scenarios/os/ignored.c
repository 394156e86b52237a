/*
 * Asks for something that rdmasim accepts and ignores.
 *
 * Usage: ignored WISH STATUS FILE
 */
#define _GNU_SOURCE
#include "connect.h"
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/file.h>
#include <sys/mman.h>

static void *allocate(struct ibv_pd *pd, void *context, size_t size, size_t alignment, uint64_t type)
{
    return pd && !context && type ? aligned_alloc(alignment, size) : IBV_ALLOCATOR_USE_DEFAULT;
}

static void release(struct ibv_pd *pd, void *context, void *memory, uint64_t type)
{
    if (pd && !context && type)
        free(memory);
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    static char memory[64];
    struct ibv_pd *pd = open_nic(0);
    if (!strcmp(argv[1], "allocator")) {
        struct ibv_parent_domain_init_attr parent = {
            .pd = pd, .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS, .alloc = allocate, .free = release,
        };
        CHECK(ibv_alloc_parent_domain(pd->context, &parent));
    } else if (!strcmp(argv[1], "alternate path")) {
        struct connection c = create_connection(register_memory(pd, memory, sizeof memory), 1, 1);
        c.peer = c.self;
        make_ready(&c, IBV_MTU_1024);
        struct ibv_qp_attr attr;
        CHECK(ibv_query_qp(c.qp, &attr, IBV_QP_AV, &(struct ibv_qp_init_attr){0}) == 0);
        attr.alt_ah_attr = attr.ah_attr, attr.alt_port_num = NIC_PORT;
        CHECK(ibv_modify_qp(c.qp, &attr, IBV_QP_ALT_PATH) == 0);
    } else if (!strcmp(argv[1], "4 MiB") || !strcmp(argv[1], "mremap")) {
        enum { LARGE = 5 << 20 };
        char *large = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        struct connection c = create_connection(register_memory(pd, memory, sizeof memory), 1, 1);
        c.peer = c.self;
        make_ready(&c, IBV_MTU_1024);
        c.peer.address = (uintptr_t)large, c.peer.rkey = register_memory(pd, large, LARGE)->rkey;
        bool moves = !strcmp(argv[1], "mremap");
        CHECK(moves ? mremap(large, LARGE, 2 * LARGE, MREMAP_MAYMOVE) != large : munmap(large, LARGE) == 0);
        post_send(&c, IBV_WR_RDMA_READ, 0, memory, sizeof memory, moves ? 0 : LARGE - sizeof memory);
        wait_for_completion(&c);
    } else if (!strcmp(argv[1], "TCP_DEFER_ACCEPT")) {
        CHECK(setsockopt(socket(AF_INET, SOCK_STREAM, 0), IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){1}, sizeof(int)) == 0);
    } else if (!strcmp(argv[1], "private mapping")) {
        CHECK(mmap(NULL, 1, PROT_READ, MAP_PRIVATE, open(argv[3], O_RDONLY), 0) != MAP_FAILED && open(argv[3], O_RDWR) >= 0);
    } else {
        int fd = open("/etc/passwd", O_RDONLY);
        CHECK(flock(strcmp(argv[1], "duplicates") ? fd : dup(fd), LOCK_SH) == 0);
    }
    CHECK(usleep(1000) == 0);
    return atoi(argv[2]);
}
