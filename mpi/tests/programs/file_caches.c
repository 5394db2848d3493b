/* Two hosts whose caches know nothing of each other: file_caches FOLDER FOLDER, each a mount of the same files. */
#include "files.h"

enum { COUNT = 5000 };

static int values[COUNT], got[2 * COUNT];

static void stamp(int turn) {
    for (int i = 0; i < COUNT; i++) values[i] = turn * 100000 + 2 * i + rank;
}

static void reads_own(MPI_File file, int together) {
    OK((together ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, got, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(!memcmp(got, values, sizeof values));
}

/* This also fills the host's cache, which the next write makes stale. */
static void reads_all(MPI_File file, int turn) {
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    OK(MPI_File_read(file, got, 2 * COUNT, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < 2 * COUNT; i++) CHECK(got[i] == turn * 100000 + i);
    interleave(file, MPI_INT, "native");
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 3 && size == 2 && chdir(argv[1 + rank]) == 0);
    MPI_File file = opened(SCRATCH);
    MPI_Offset length;
    interleave(file, MPI_INT, "native");
    for (int turn = 0; turn < 4; turn++) {
        stamp(turn);
        OK((turn % 2 ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        reads_own(file, turn % 2 == 0);
        OK(MPI_File_sync(file));
        reads_all(file, turn);
    }

    OK(MPI_File_set_atomicity(file, 1));
    stamp(4);
    OK(MPI_File_write_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    MPI_Barrier(WORLD);
    reads_all(file, 4);

    OK(MPI_File_set_size(file, 12));
    OK(MPI_File_get_size(file, &length));
    CHECK(length == 12);
    OK(MPI_File_close(&file));
    return finish();
}
