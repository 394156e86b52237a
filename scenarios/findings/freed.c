/*
 * A buffer is freed while its region stays registered. With an argument that happens before the
 * peer's WRITE, and otherwise once the WRITE is in memory. Only AddressSanitizer keeps a record.
 */
#include "connect.h"

enum { SIZE = 256 };

int main(int argc, char **argv)
{
    (void)argv;
    char *buffer = calloc(1, SIZE), *source = calloc(1, SIZE);
    struct ibv_pd *pd = open_nic(0);
    struct connection target = create_connection(register_memory(pd, buffer, SIZE), 1, 1);
    struct connection writer = create_connection(register_memory(pd, source, SIZE), 1, 1);
    target.peer = writer.self;
    writer.peer = target.self;
    make_ready(&target, smaller_active_mtu(&target));
    make_ready(&writer, smaller_active_mtu(&writer));

    if (argc > 1)
        free(buffer);
    post_send(&writer, IBV_WR_RDMA_WRITE, 0, source, 64, 64);
    wait_for_completion(&writer);
    CHECK(ibv_dereg_mr(target.mr) == 0);
    if (argc == 1)
        free(buffer);
    return 0;
}
