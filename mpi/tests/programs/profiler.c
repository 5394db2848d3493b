/* A profiler sees the program's calls, and none that the library might make for its own ends. */
#include "check.h"

static int barriers, sends;

int MPI_Barrier(MPI_Comm comm) { return barriers++, PMPI_Barrier(comm); }

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm, MPI_Request *request) {
    return sends++, PMPI_Isend(buffer, count, type, dest, tag, comm, request);
}

int main(void) {
    int got;
    start(MPI_THREAD_SINGLE);
    MPI_Barrier(WORLD);
    MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, &got, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    finish();
    CHECK(barriers == 1 && sends == 0 && got == previous);
    return 0;
}
