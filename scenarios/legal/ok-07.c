/* OK-7: zero-length operations with any key or address, and receives with no SGE. */
#include "pair.h"

int main(int argc, char **argv)
{
    const enum ibv_wr_opcode opcodes[] = {
        IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_SEND,
    };
    struct connection c = start(argc, argv);
    for (int i = 0; i < 8; i++) {
        struct ibv_sge nowhere = { .addr = 0xdead, .length = 0, .lkey = 0xbad };
        struct ibv_send_wr *bad, wr = {
            .opcode = opcodes[i % 4], .send_flags = IBV_SEND_SIGNALED, .sg_list = &nowhere, .num_sge = i / 4,
            .wr.rdma = { .remote_addr = i ? UINT64_MAX : 0, .rkey = 0xbad },
        };
        if (is_client) {
            CHECK(ibv_post_send(c.qp, &wr, &bad) == 0);
            wait_for_completion(&c);
        } else if (i % 4 >= 2) {
            receive_notice(&c);
        }
    }
    tcp_barrier(tcp);
}
