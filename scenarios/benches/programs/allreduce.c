/* Twenty sums over all ranks. */
#include <mpi.h>

int main(int argc, char **argv)
{
    int ranks, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int round = 0; round < 20; round++) {
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        if (sum != round * ranks)
            return 1;
    }
    return MPI_Finalize();
}
