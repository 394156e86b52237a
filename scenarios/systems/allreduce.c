/* Every rank adds the number of its host, so each must be on a host of its own. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { COUNT = 8192 };

int main(int argc, char **argv)
{
    static int own[COUNT], sums[COUNT];
    char host[64];
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    gethostname(host, sizeof host);
    for (int i = 0; i < COUNT; i++)
        own[i] = atoi(host + 4) + i;
    MPI_Allreduce(own, sums, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < COUNT; i++)
        if (sums[i] != ranks * (ranks + 1) / 2 + ranks * i)
            abort();
    printf("rank %d on %s has %d\n", rank, host, sums[0]);
    MPI_Finalize();
}
