/* dynamic spawn: the time until four spawned workers have given a first answer.
 * dynamic shrink: the time from a kill until an allreduce on the shrunk communicator has ended. Both print microseconds. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

enum { WORKERS = 4 };

static void report(double began, int is_right) {
    if (is_right) printf("time %.0f\n", (MPI_Wtime() - began) * 1e6);
    fflush(stdout);
}

static void spawn(char *program) {
    MPI_Comm other;
    int task = 7, answer = 0;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        double began = MPI_Wtime();
        MPI_Comm_spawn(program, (char *[]){"spawn", NULL}, WORKERS, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE);
        MPI_Bcast(&task, 1, MPI_INT, MPI_ROOT, other);
        MPI_Reduce(NULL, &answer, 1, MPI_INT, MPI_SUM, MPI_ROOT, other);
        report(began, answer == WORKERS * task);
    } else {
        MPI_Bcast(&answer, 1, MPI_INT, 0, other);
        MPI_Reduce(&answer, NULL, 1, MPI_INT, MPI_SUM, 0, other);
    }
    MPI_Comm_disconnect(&other);
}

/* Rank 0 kills the last rank, while the others are in a barrier. */
static void shrink(void) {
    MPI_Comm comm, smaller;
    int rank, size, pid = getpid(), count = 1;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Bcast(&pid, 1, MPI_INT, size - 1, comm);
    MPI_Barrier(comm);
    double began = MPI_Wtime();
    if (rank == 0) kill(pid, SIGKILL);
    while (MPI_Barrier(comm) == MPI_SUCCESS) {}
    MPIX_Comm_revoke(comm);
    MPIX_Comm_shrink(comm, &smaller);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, smaller);
    if (rank == 0) report(began, count == size - 1);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    if (argc > 1 && !strcmp(argv[1], "shrink")) shrink();
    else spawn(argv[0]);
    return MPI_Finalize();
}
