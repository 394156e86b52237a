/*
 * A client caches a registration by address, while the memory at that address is replaced. The NIC
 * goes on sending the old pages (MR-5).
 *
 * By default the buffer is unmapped and mapped again, with -DMADVISE its pages are dropped, and with
 * -DFREE it is so large that `free` unmaps it. The fix: drop the cached region first.
 */
#include <malloc.h>
#include <sys/mman.h>

#include "common.h"

enum { ROUNDS = 3, SIZE = 4096, ALLOCATION = 256 << 10 };

static char inbox[SIZE];
static struct ibv_mr *cached;

static struct ibv_mr *region_for(struct ibv_pd *pd, void *buffer)
{
    if (!cached || cached->addr != buffer)
        cached = register_memory(pd, buffer, SIZE);
    return cached;
}

/* Gives up `old`, if there is one, for a fresh buffer. */
static char *replace(char *old)
{
    if (FIXED && cached) {
        CHECK(ibv_dereg_mr(cached) == 0);
        cached = NULL;
    }
#if defined FREE
    mallopt(M_MMAP_THRESHOLD, ALLOCATION);
    free(old);
    return malloc(ALLOCATION);
#else
#if defined MADVISE
    if (old && madvise(old, ALLOCATION, MADV_DONTNEED) == 0)
        return old;
#else
    CHECK(!old || munmap(old, ALLOCATION) == 0);
#endif
    return mmap(NULL, ALLOCATION, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#endif
}

int main(int argc, char **argv)
{
    int tcp = tcp_open(argv[1]);
    struct ibv_pd *pd = open_nic(0);
    struct connection c = connect_to_peer(tcp, register_memory(pd, inbox, SIZE), 1, 1);

    char *buffer = NULL;
    for (int round = 1; round <= ROUNDS; round++) {
        if (argc > 1) {
            buffer = replace(buffer);
            produce(buffer, SIZE, round);
            c.mr = region_for(pd, buffer);
            transfer(&c, IBV_WR_SEND, buffer, SIZE, 0);
        } else {
            post_recv(&c, 0, inbox, SIZE);
            wait_for_completion(&c);
            consume(inbox, SIZE, round);
        }
    }

    close_together(tcp, &c);
    return 0;
}
