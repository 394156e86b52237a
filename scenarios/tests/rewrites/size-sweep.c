/* path-mtu: messages of doubling size, sent with OPCODE over a hard-coded path MTU of 2048. */
#include "peer.h"

#ifndef OPCODE
#define OPCODE IBV_WR_SEND
#endif

enum { SIZES = 8, SMALLEST = 128, LARGEST = SMALLEST << (SIZES - 1) };

int main(int argc, char **argv)
{
    struct ibv_mr *mr = pin(LARGEST);
    int fd = argc > 1 ? dial(argv[1], 18515) : serve(18515);
    struct peer *p = join(fd, mr, SIZES, FIXED ? 0 : IBV_MTU_2048);

    for (unsigned size = SMALLEST; size <= LARGEST; size *= 2) {
        if (argc > 1) {
            submit(p, OPCODE, size, 0, size, IBV_SEND_SIGNALED);
            reap_success(p);
        } else if (OPCODE == IBV_WR_SEND) {
            expect(p, size, 0, LARGEST);
            assert(reap_success(p).byte_len == size);
        }
    }
    meet(fd);
}
