/* One process for each rank, and MPI carries the id: mpiexec -n 3 ./with_mpi */
#include "example.h"
#include <mpi.h>

int main(int argc, char **argv) {
    int rank, size;
    ecclUniqueId id;
    ecclComm_t comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) CHECK(ecclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    CHECK(ecclCommInitRank(&comm, size, id, rank));
    sum_ranks(comm);
    return MPI_Finalize();
}
