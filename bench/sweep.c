/* Looks for cliffs: sweep sizes [LARGEST_MIB] | matching
 *
 * sizes     times ping-pong and allreduce from 8 B up, two sizes per doubling, and prints the worst ratio of a
 *           size's time to that of any larger size
 * matching  times a receive with 10 to 10,000 messages posted or unexpected, matched in the opposite order
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { ROUNDS = 7, MOST_SIZES = 64, MOST_MESSAGES = 10000 };

static int rank;
static float *in, *out;

static void pingpong(int count) {
    if (rank == 0) MPI_Send(in, count, MPI_FLOAT, 1, 0, WORLD);
    if (rank < 2) MPI_Recv(out, count, MPI_FLOAT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(in, count, MPI_FLOAT, 0, 0, WORLD);
}

static void allreduce(int count) { MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, WORLD); }

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times) {
    qsort(times, ROUNDS, sizeof *times, ascending);
    return times[ROUNDS / 2];
}

static double microseconds(void (*step)(int), int count, long steps) {
    step(count);
    MPI_Barrier(WORLD);
    double seconds = -MPI_Wtime();
    for (long i = 0; i < steps; i++) step(count);
    return (seconds + MPI_Wtime()) / steps * 1e6;
}

/* The rounds are the outer loop, so that a slow spell of the machine hits all sizes alike. */
static void sweep(const char *name, void (*step)(int), size_t largest) {
    static double times[MOST_SIZES][ROUNDS];
    size_t bytes[MOST_SIZES];
    int sizes = 0, worst_at = 0;
    for (size_t size = 8; size <= largest && sizes + 2 <= MOST_SIZES; size *= 2) {
        bytes[sizes++] = size;
        if (size < largest) bytes[sizes++] = size + size / 2;
    }
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < sizes; i++)
            times[i][round] = microseconds(step, (int)(bytes[i] / sizeof(float)), 1 + (16 << 20) / (bytes[i] + 16384));
    if (rank != 0) return;
    double worst = 0;
    for (int i = 0; i < sizes; i++) {
        printf("%s %zu %.3f\n", name, bytes[i], median(times[i]));
        for (int larger = i + 1; larger < sizes; larger++)
            if (median(times[i]) / median(times[larger]) > worst)
                worst = median(times[i]) / median(times[larger]), worst_at = i;
    }
    printf("%s: at worst a size takes %.2f times as long as a larger one (%zu B)\n", name, worst, bytes[worst_at]);
}

/* Rank 0's time per message, with all of them posted or all of them unexpected. */
static double match(int messages, int posted) {
    static MPI_Request requests[MOST_MESSAGES];
    double seconds = 0;
    if (rank == 0 && posted) {
        seconds -= MPI_Wtime();
        for (int tag = messages - 1; tag >= 0; tag--) MPI_Irecv(out + tag, 1, MPI_FLOAT, 1, tag, WORLD, &requests[tag]);
        seconds += MPI_Wtime();
    }
    MPI_Barrier(WORLD);
    seconds -= MPI_Wtime();
    for (int tag = 0; rank == 1 && tag < messages; tag++) MPI_Send(in + tag, 1, MPI_FLOAT, 0, tag, WORLD);
    MPI_Barrier(WORLD);
    if (rank == 0 && posted) MPI_Waitall(messages, requests, MPI_STATUSES_IGNORE);
    for (int tag = messages - 1; rank == 0 && !posted && tag >= 0; tag--)
        MPI_Recv(out + tag, 1, MPI_FLOAT, 1, tag, WORLD, MPI_STATUS_IGNORE);
    return (seconds + MPI_Wtime()) / messages * 1e6;
}

static void matching(void) {
    for (int posted = 1; posted >= 0; posted--)
        for (int messages = 10; messages <= MOST_MESSAGES; messages *= 10) {
            double times[ROUNDS];
            for (int round = 0; round < ROUNDS; round++) times[round] = match(messages, posted);
            if (rank == 0) printf("%s %d %.3f\n", posted ? "posted" : "unexpected", messages, median(times));
        }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    size_t largest = (size_t)(argc > 2 ? atoi(argv[2]) : 256) << 20;
    in = malloc(largest), out = malloc(largest);
    if (argc < 2 || !largest || !in || !out) {
        fputs("usage: sweep sizes [LARGEST_MIB] | matching\n", stderr);
        MPI_Abort(WORLD, 2);
    }
    for (size_t i = 0; i < largest / sizeof(float); i++) in[i] = out[i] = (float)(i % 251);
    if (strcmp(argv[1], "matching") == 0) {
        matching();
    } else {
        sweep("round_trip", pingpong, largest);
        sweep("allreduce", allreduce, largest);
    }
    MPI_Finalize();
}
