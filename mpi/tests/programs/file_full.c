/* A disk that is too small: file_full FOLDER, on a file system of less than 2 MiB. */
#include "files.h"

enum { COUNT = 1 << 19 };

int main(int argc, char **argv) {
    static int values[COUNT];
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 2 && chdir(argv[1]) == 0);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    for (int way = 0; way < 3; way++) {
        MPI_File file = opened(SCRATCH);
        MPI_Status status;
        if (way > 0) interleave(file, MPI_INT, "native");
        if (way > 1) set_hint(file, "romio_cb_write", "enable");
        FAILS(MPI_ERR_NO_SPACE, NAME, MPI_File_write_all, file, values, COUNT, MPI_INT, &status);
        FAILS(MPI_ERR_NO_SPACE, NAME, MPI_File_write, file, values, COUNT, MPI_INT, &status);
        FAILS(MPI_ERR_NO_SPACE, NAME, MPI_File_preallocate, file, sizeof values);
        OK(MPI_File_set_size(file, 0));
        OK(MPI_File_write_at_all(file, 0, values, 1000, MPI_INT, &status));
        OK(MPI_File_close(&file));
    }
    return finish();
}
