// An exception from an error handler reaches the caller, and MPI goes on working.
#include <mpi.h>

static void raise_code(MPI_Comm *, int *code, ...) { throw *code; }

int main() {
    MPI_Errhandler handler;
    int caught = MPI_SUCCESS;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_create_errhandler(raise_code, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    try {
        MPI_Send(&caught, 1, MPI_INT, 0, -5, MPI_COMM_WORLD);
    } catch (int code) {
        caught = code;
    }
    return MPI_Finalize() != MPI_SUCCESS || caught != MPI_ERR_TAG;
}
