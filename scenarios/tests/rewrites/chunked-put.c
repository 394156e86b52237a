/* local-completion: CHUNKS WRITEs of SIZE bytes, only the last signaled, then "done" over TCP. */
#include "peer.h"

#ifndef SIZE
#define SIZE 8
#endif
#ifndef CHUNKS
#define CHUNKS 1
#endif

int main(int argc, char **argv)
{
    struct ibv_mr *mr = pin(CHUNKS * SIZE);
    int fd = argc > 1 ? dial(argv[1], 19875) : serve(19875);
    struct peer *p = join(fd, mr, CHUNKS + 1, 0);
    unsigned char *bytes = mr->addr;
    char done[4];

    if (argc > 1) {
        memset(bytes, 0xab, mr->length);
        for (int i = 0; i < CHUNKS; i++)
            submit(p, IBV_WR_RDMA_WRITE, i, i * SIZE, SIZE, i == CHUNKS - 1 ? IBV_SEND_SIGNALED : 0);
        reap_success(p);
        if (FIXED) {
            submit(p, IBV_WR_RDMA_READ, CHUNKS, 0, 1, IBV_SEND_SIGNALED);
            reap_success(p);
        }
        put(fd, "done", 4);
    } else {
        get(fd, done, 4);
        assert(bytes[CHUNKS * SIZE - 1] == 0xab);
    }
    meet(fd);
}
