/* Requests on a registered page whose mapping has changed since. */
#define _GNU_SOURCE
#include "loopback.h"
#include <sys/mman.h>

enum { PAGE = 4096, ANONYMOUS = -1 };

static char *page;
static struct connection c;

static int new_file(void)
{
    int file = memfd_create("page", 0);
    CHECK(ftruncate(file, PAGE) == 0);
    return file;
}

static char *map(char *address, int file)
{
    int flags = (file == ANONYMOUS ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | (address ? MAP_FIXED : 0);
    CHECK((address = mmap(address, PAGE, PROT_READ | PROT_WRITE, flags, file, 0)) != MAP_FAILED);
    return address;
}

static int register_page(int file)
{
    struct ibv_qp_cap cap = depth(4);
    c = loopback(&cap, NULL);
    c.peer.address = (uintptr_t)(page = map(NULL, file));
    c.peer.rkey = register_memory(pd, page, PAGE)->rkey;
    return file;
}

static void write_and_read_back(void)
{
    strcpy(memory, "written");
    post_send(&c, IBV_WR_RDMA_WRITE, 1, memory, 8, 0);
    wait_for_completion(&c);
    post_send(&c, IBV_WR_RDMA_READ, 2, memory + 64, 8, 0);
    wait_for_completion(&c);
    CHECK(strcmp(memory + 64, "written") == 0);
}

static void protect(int file)
{
    register_page(file);
    CHECK(mprotect(page, PAGE, PROT_NONE) == 0);
    write_and_read_back();
    CHECK(mprotect(page, PAGE, PROT_READ) == 0 && strcmp(page, "written") == 0);
}

static void protected(void) { protect(ANONYMOUS); }
static void protected_shared(void) { protect(new_file()); }

static void mapped_again(void)
{
    int file = register_page(new_file());
    CHECK(munmap(page, PAGE) == 0);
    map(page, file);
    write_and_read_back();
    CHECK(strcmp(page, "written") == 0);
}

static void replaced(void)
{
    register_page(new_file());
    map(page, new_file());
    write_and_read_back();
}

static void aliased(void)
{
    map(NULL, register_page(new_file()));
    CHECK(munmap(page, PAGE) == 0);
    write_and_read_back();
}

static void punched(void)
{
    register_page(new_file());
    CHECK(madvise(page, PAGE, MADV_REMOVE) == 0);
    write_and_read_back();
}

static void not_punched(void)
{
    register_page(ANONYMOUS);
    CHECK(madvise(page, PAGE, MADV_REMOVE) == -1);
    write_and_read_back();
    CHECK(strcmp(page, "written") == 0);
}

MAIN(CASE(protected), CASE(protected_shared), CASE(mapped_again), CASE(replaced), CASE(aliased), CASE(punched),
     CASE(not_punched))
