/* stale-tail: the receiver spins on a flag, which is written through a second QP. Fixed, through the first. */
#include "peer.h"

enum { WORDS = 8192, ROUNDS = 3, FLAG = WORDS * 8 };

int main(int argc, char **argv)
{
    struct ibv_mr *mr = pin(FLAG + 8);
    int fd = argc > 1 ? dial(argv[1], 4791) : serve(4791);
    struct peer *data = join(fd, mr, 2, 0), *control = join(fd, mr, 2, 0);
    struct peer *flags = FIXED ? data : control;
    volatile uint64_t *words = mr->addr;

    for (uint64_t round = 1; round <= ROUNDS; round++) {
        if (argc > 1) {
            for (int i = 0; i <= WORDS; i++)
                words[i] = round;
            submit(data, IBV_WR_RDMA_WRITE, 0, 0, FLAG, IBV_SEND_SIGNALED);
            reap_success(data);
            submit(flags, IBV_WR_RDMA_WRITE, 1, FLAG, 8, IBV_SEND_SIGNALED | IBV_SEND_INLINE);
            reap_success(flags);
        } else {
            while (words[WORDS] != round)
                ;
            for (int i = WORDS - 1; i >= 0; i--)
                assert(words[i] == round);
        }
        meet(fd);
    }
}
