/* OK-9: overlapping regions, deregistering under receives that are never consumed, and unmapping
 * registered memory that is never accessed again. */
#include "pair.h"
#include <sys/mman.h>

enum { PAGE = 4096 };

static struct ibv_mr *register_a_page(void)
{
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    return register_memory(region->pd, page, PAGE);
}

static void pass_message(struct connection *c, struct ibv_mr *mr, void *bytes)
{
    c->mr = mr;
    if (is_client)
        post_send(c, IBV_WR_SEND, 0, bytes, SIZE, 0);
    else
        post_recv(c, 0, bytes, SIZE);
    wait_for_completion(c);
}

int main(int argc, char **argv)
{
    struct connection c = start(argc, argv);
    struct ibv_mr *inner = register_memory(region->pd, memory[1], SIZE);
    pass_message(&c, inner, memory[1]);
    c.mr = region;
    if (is_client)
        post_send(&c, IBV_WR_SEND, 0, memory[1], SIZE, 0);
    else
        post_recv(&c, 0, memory[1], SIZE);
    CHECK(ibv_dereg_mr(inner) == 0);
    wait_for_completion(&c);

    /* The second page is likely to have the first one's address. */
    struct ibv_mr *unmapped = register_a_page();
    pass_message(&c, unmapped, unmapped->addr);
    CHECK(munmap(unmapped->addr, PAGE) == 0);
    struct ibv_mr *unused = register_a_page();
    pass_message(&c, unused, unused->addr);
    CHECK(ibv_dereg_mr(unmapped) == 0);

    void *page = unused->addr;
    post_recv(&c, 0, page, SIZE);
    CHECK(ibv_dereg_mr(unused) == 0 && munmap(page, PAGE) == 0);
    c.mr = register_a_page();
    post_recv(&c, 0, c.mr->addr, SIZE);
    CHECK(munmap(c.mr->addr, PAGE) == 0);
    tcp_barrier(tcp);
    close_connection(&c);
}
