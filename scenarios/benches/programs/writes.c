/*
 * Registers a region, sleeps, and then WRITEs to the start of the peer's, a mebibyte at a time.
 *
 * Target: writes REGION_MIB SECONDS WRITES          Writer: the same, then TARGET
 */
#include "connect.h"
#include <string.h>
#include <sys/mman.h>

enum { MEBIBYTE = 1 << 20 };

int main(int argc, char **argv)
{
    CHECK(argc >= 4);
    size_t size = (size_t)atoi(argv[1]) * MEBIBYTE;
    int writes = atoi(argv[3]);
    const char *target = argv[4];
    char *region = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(region != MAP_FAILED);
    struct ibv_mr *mr = register_memory(open_nic(0), region, size);
    int tcp = tcp_open(target);
    struct connection c = connect_to_peer(tcp, mr, 1, 1);
    if (target) {
        sleep(atoi(argv[2]));
        memset(region, 'x', writes ? MEBIBYTE : 0);
        for (int i = 0; i < writes; i++) {
            post_send(&c, IBV_WR_RDMA_WRITE, i, region, MEBIBYTE, 0);
            wait_for_completion(&c);
        }
        post_send(&c, IBV_WR_SEND, 0, NULL, 0, 0);
        wait_for_completion(&c);
        tcp_notify(tcp);
    } else {
        post_recv(&c, 0, NULL, 0);
        tcp_wait(tcp);
        wait_for_completion(&c);
        CHECK(!writes || region[MEBIBYTE - 1] == 'x');
    }
    close_connection(&c);
    return 0;
}
