/* Every rank must be on a host of its own, and get the sum. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	char name[64];
	int rank, sum;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	gethostname(name, sizeof name);
	int own = 1 << atoi(name + 4);
	MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	printf("rank %d on %s has %d\n", rank, name, sum);
	MPI_Finalize();
	return sum != 2 + 4 + 8 + 16;
}
