/* Each PE allocates a flag, and sets its neighbour's. With FIXED it first waits for the others. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    shmem_init();
    int me = shmem_my_pe();
    long *flag = shmem_calloc(1, sizeof *flag);
#ifdef FIXED
    shmem_barrier_all();
#endif
    shmem_long_p(flag, 1, (me + 1) % shmem_n_pes());
    shmem_barrier_all();
    if (*flag != 1) {
        fprintf(stderr, "PE %d has lost its neighbour's put\n", me);
        abort();
    }
    shmem_finalize();
}
