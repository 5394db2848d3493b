/* Jobs that must end with a message: fatal SCENARIO. */
#include "check.h"

int main(int argc, char **argv) {
    CHECK(argc == 2);
    if (!strcmp(argv[1], "before_init")) MPI_Comm_rank(WORLD, &rank);
    start(MPI_THREAD_SINGLE);
    if (rank == 1) {
        printf("last words\n");
        if (!strcmp(argv[1], "bad_rank")) MPI_Send(&rank, 1, MPI_INT, 42, 0, WORLD);
        if (!strcmp(argv[1], "spawn"))
            MPI_Comm_spawn("./none", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &(MPI_Comm){0}, MPI_ERRCODES_IGNORE);
        MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
        if (!strcmp(argv[1], "file")) MPI_File_delete("none", MPI_INFO_NULL);
        if (!strcmp(argv[1], "abort")) MPI_Abort(WORLD, 7);
    }
    MPI_Barrier(WORLD);
    MPI_Finalize();
    return MPI_Barrier(WORLD);
}
