/* The same allreduce through mpi.h and eccl.h, and a group beside lone calls.
 *
 *   mpicc -O2 eccl/benches/beside_mpi.c -leccl -o beside_mpi && ringmesh run -n 2 [--transport tcp] ./beside_mpi
 *
 * The two sides of a row take turns, so that drift hits both. Each figure is the median of the slowest rank's rounds.
 */
#include "../examples/example.h"
#include <mpi.h>

enum { ROUNDS = 31, LARGE = (32 << 20) / sizeof(float) };
static ecclComm_t comm;
static topsStream_t stream;
static float *in, *out;
static int rank, members = 100;

static void by_mpi(int count) { MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }

static void by_eccl(int count) { CHECK(ecclAllReduce(in, out, count, ecclFloat, ecclSum, comm, NULL)); }

static void on_stream(int count) {
    CHECK(ecclAllReduce(in, out, count, ecclFloat, ecclSum, comm, stream));
    CHECK(topsStreamSynchronize(stream));
}

static void many(int count) {
    for (int i = 0; i < members; i++)
        CHECK(ecclAllReduce(in + i * count, out + i * count, count, ecclFloat, ecclSum, comm, NULL));
}

static void grouped(int count) {
    CHECK(ecclGroupStart());
    many(count);
    CHECK(ecclGroupEnd());
}

static int ascending(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static void row(const char *name, void (*base)(int), void (*other)(int), int count, int repeats) {
    double times[2][ROUNDS];
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        void (*call)(int) = turn % 2 ? other : base;
        /* Brings the ranks together, and lets the idle library's progress thread fall asleep. */
        for (int i = 0; i < repeats; i++) call(count);
        double start = MPI_Wtime();
        for (int i = 0; i < repeats; i++) call(count);
        times[turn % 2][turn / 2] = (MPI_Wtime() - start) * 1e6 / repeats;
    }
    MPI_Allreduce(MPI_IN_PLACE, times, 2 * ROUNDS, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    for (int side = 0; side < 2; side++) qsort(times[side], ROUNDS, sizeof(double), ascending);
    double first = times[0][ROUNDS / 2], second = times[1][ROUNDS / 2];
    if (rank == 0) printf("%-40s %12.3f us %12.3f us %8.3f\n", name, first, second, second / first);
}

int main(int argc, char **argv) {
    int size;
    ecclUniqueId id;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) CHECK(ecclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    CHECK(ecclCommInitRank(&comm, size, id, rank) || topsStreamCreate(&stream));
    CHECK(topsMalloc((void **)&in, LARGE * sizeof(float)) || topsMalloc((void **)&out, LARGE * sizeof(float)));
    for (size_t i = 0; i < LARGE; i++) in[i] = out[i] = i % 7;
    if (rank == 0) printf("%-40s %15s %15s %8s\n", "allreduce: first, second", "first", "second", "ratio");
    row("8 B: MPI, null stream", by_mpi, by_eccl, 2, 2000);
    row("32 MiB: MPI, null stream", by_mpi, by_eccl, LARGE, 1);
    row("32 MiB: MPI, stream", by_mpi, on_stream, LARGE, 1);
    row("8 B: MPI, stream", by_mpi, on_stream, 2, 500);
    row("100 x 8 B: a group, lone calls", grouped, many, 2, 20);
    row("100 x 1 KiB: a group, lone calls", grouped, many, 256, 10);
    members = 8;
    row("8 x 8 B: a group, lone calls", grouped, many, 2, 200);
    row("8 x 1 KiB: a group, lone calls", grouped, many, 256, 100);
    CHECK(out[6] != 6.0f * size);
    CHECK(topsFree(in) || topsFree(out) || topsStreamDestroy(stream) || ecclCommDestroy(comm));
    return MPI_Finalize();
}
