/* Times MPI-IO on any MPI library, and checks every word that is written or read.
 *
 * usage: files [PREFIX [SCALE]]
 *   PREFIX  run only the cases whose name starts with it ("" for all). With `contiguous`, plain `pwrite` and `pread`
 *           of the same blocks are timed too.
 *   SCALE   multiplies every size, to see that no size is special (default 1)
 * prints "name microseconds 0 0" per case: the median time to open a file, set the view, access it and close it.
 * Each write makes a new file in $TMPDIR, or else /tmp. Nothing is synced, so this measures the page cache.
 */
#include <fcntl.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define WORD MPI_UINT64_T
enum { MIB = (1 << 20) / 8, MOST_TRIES = 7 };
/* A case is repeated until it has taken this many seconds. */
static const double ENOUGH = 0.04;

typedef enum { ALONE, TOGETHER, POSIX } Way;

/* This rank's part of a file. Word i of the file holds i + `stamp`. */
typedef struct {
    MPI_Datatype filetype;
    MPI_Offset displacement;
    /* Where each word of this rank lies in the file. */
    int *places;
    int count;
} Part;

static int rank, ranks;
static uint64_t *words, stamp;
static char path[4096], name[64];
static const char *prefix = "";
static double scale = 1;

static void require(int holds) {
    if (holds) return;
    fprintf(stderr, "wrong result in %s on rank %d\n", name, rank);
    unlink(path);
    MPI_Abort(WORLD, 1);
}

static void access_file(const Part *part, int writes, Way way) {
    if (way == POSIX) {
        int file = open(path, writes ? O_WRONLY | O_CREAT : O_RDONLY, 0600);
        ssize_t len = 8L * part->count;
        require((writes ? pwrite(file, words, len, part->displacement) : pread(file, words, len, part->displacement)) == len);
        require(close(file) == 0);
        return;
    }
    MPI_File file;
    MPI_File_open(WORLD, path, writes ? MPI_MODE_RDWR | MPI_MODE_CREATE : MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, part->displacement, WORD, part->filetype, "native", MPI_INFO_NULL);
    if (writes) (way == ALONE ? MPI_File_write : MPI_File_write_all)(file, words, part->count, WORD, MPI_STATUS_IGNORE);
    else (way == ALONE ? MPI_File_read : MPI_File_read_all)(file, words, part->count, WORD, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

/* The ranks' parts fill the file, so each checks or makes one stretch of it, without MPI. */
static void whole_file(const Part *part, int makes) {
    int first = 0;
    MPI_Exscan(&part->count, &first, 1, MPI_INT, MPI_SUM, WORLD);
    if (rank == 0) first = 0;
    int file = open(path, O_RDWR | O_CREAT, 0600), wrong = 0;
    ssize_t len = 8L * part->count;
    if (makes) for (int i = 0; i < part->count; i++) words[i] = first + i + stamp;
    require((makes ? pwrite(file, words, len, 8L * first) : pread(file, words, len, 8L * first)) == len);
    for (int i = 0; i < part->count; i++) wrong |= words[i] != first + i + stamp;
    require(!wrong && close(file) == 0);
}

static void remove_file(void) {
    MPI_Barrier(WORLD);
    if (rank == 0) unlink(path);
    MPI_Barrier(WORLD);
    stamp += 1L << 32;
}

static double timed(const Part *part, int writes, Way way) {
    if (writes) remove_file();
    for (int i = 0; i < part->count; i++) words[i] = writes ? part->places[i] + stamp : 0;
    MPI_Barrier(WORLD);
    double seconds = -MPI_Wtime();
    access_file(part, writes, way);
    seconds += MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    int wrong = 0;
    if (writes) whole_file(part, 0);
    else for (int i = 0; i < part->count; i++) wrong |= words[i] != part->places[i] + stamp;
    require(!wrong);
    return seconds;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(const char *pattern, Part part) {
    static const char *const calls[3][2] = {{"read", "write"}, {"read_all", "write_all"}, {"pread", "pwrite"}};
    Way last = part.filetype == WORD && *prefix ? POSIX : TOGETHER;
    if (part.filetype != WORD) MPI_Type_commit(&part.filetype);
    words = malloc(8L * part.count);
    for (int writes = 1; writes >= 0; writes--) {
        for (Way way = ALONE; way <= last; way++) {
            snprintf(name, sizeof name, "%s/%s", pattern, calls[way][writes]);
            if (strncmp(name, prefix, strlen(prefix))) continue;
            if (!writes) remove_file(), whole_file(&part, 1);
            double seconds[MOST_TRIES], total = 0;
            int tries = 0;
            while (tries < MOST_TRIES && total < ENOUGH) total += seconds[tries++] = timed(&part, writes, way);
            qsort(seconds, tries, sizeof *seconds, ascending);
            if (rank == 0) printf("%s %.1f 0 0\n", name, seconds[(tries - 1) / 2] * 1e6);
        }
    }
    if (part.filetype != WORD) MPI_Type_free(&part.filetype);
    free(part.places);
    free(words);
}

static Part with_room(int count) { return (Part){WORD, 0, malloc(count * sizeof(int)), 0}; }

static void add(Part *part, int first, int len) {
    for (int i = 0; i < len; i++) part->places[part->count++] = first + i;
}

static Part contiguous(int count) {
    Part part = with_room(count);
    part.displacement = 8L * rank * count;
    add(&part, rank * count, count);
    return part;
}

/* A block of a 3-D array. The fastest axis is divided first, so that no rank's block is one piece of the file. */
static Part block(int side) {
    int grid[3] = {0}, sides[3] = {side, side, side}, sizes[3], starts[3];
    MPI_Dims_create(ranks, 3, grid);
    for (int axis = 2, rest = rank; axis >= 0; rest /= grid[2 - axis], axis--) {
        sizes[axis] = side * grid[2 - axis];
        starts[axis] = side * (rest % grid[2 - axis]);
    }
    Part part = with_room(side * side * side);
    MPI_Type_create_subarray(3, sizes, sides, starts, MPI_ORDER_C, WORD, &part.filetype);
    for (int z = starts[0]; z < starts[0] + side; z++)
        for (int y = starts[1]; y < starts[1] + side; y++) add(&part, (z * sizes[1] + y) * sizes[2] + starts[2], side);
    return part;
}

/* Records of `len` words, which the ranks own in turn. */
static Part interleaved(int len, int count) {
    Part part = with_room(count);
    part.displacement = 8L * rank * len;
    MPI_Type_vector(count / len, len, ranks * len, WORD, &part.filetype);
    for (int record = 0; record < count / len; record++) add(&part, (record * ranks + rank) * len, len);
    return part;
}

/* Runs of 1 to 16 words with random owners, as the cells of an unstructured mesh have. */
static Part irregular(int count) {
    Part part = with_room(ranks * count + 16);
    int *lens = malloc(ranks * count * sizeof(int)), *starts = malloc(ranks * count * sizeof(int)), runs = 0;
    uint64_t random = 1;
    for (int at = 0, len; at < ranks * count; at += len) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        len = 1 + (random >> 60);
        if ((int)(random >> 32 & 0xffff) % ranks != rank) continue;
        lens[runs] = len, starts[runs++] = at;
        add(&part, at, len);
    }
    MPI_Type_indexed(runs, lens, starts, WORD, &part.filetype);
    free(lens);
    free(starts);
    return part;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    if (argc > 1) prefix = argv[1];
    if (argc > 2) scale = atof(argv[2]);
    snprintf(path, sizeof path, "%s/mpi-files-%d", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", (int)getpid());
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD);

    int count = 4 * MIB * scale, side = 1;
    while ((side + 1) * (side + 1) * (side + 1) <= count) side++;
    measure("contiguous", contiguous(4 * count));
    measure("block3d", block(side));
    measure("records/8B", interleaved(1, count / 4));
    measure("records/64B", interleaved(8, count));
    measure("records/512B", interleaved(64, count));
    measure("records/4KiB", interleaved(512, count));
    measure("irregular", irregular(count));
    remove_file();
    return MPI_Finalize();
}
