/* Calls that the standard forbids: sloppy [NAME]. With no name, it makes all the harmless ones and checks their data. */
#include "check.h"

enum { MOST = 8, SENT = 3, ROOM = 7, LONG = 100000, UNTOUCHED = -1 };

static int in[LONG], out[LONG];

static void reset(void) {
    for (int i = 0; i < LONG; i++) in[i] = 1000 * rank + i, out[i] = UNTOUCHED;
}

/* The block holds SENT values from `first` on, and the next element is as it was. */
static void check_block(const int *block, int first) { CHECK_INTS(block, first, first + 1, first + 2, UNTOUCHED); }

static void bcast_type(void) {
    if (rank == 0) MPI_Bcast(in, LONG, MPI_INT, 0, WORLD);
    else MPI_Bcast(in, sizeof in, MPI_CHAR, 0, WORLD);
    CHECK(in[0] == 0 && in[LONG - 1] == LONG - 1);
}

static void sum_sign(void) {
    int own = -rank, sum;
    MPI_Allreduce(&own, &sum, 1, rank % 2 ? MPI_UNSIGNED : MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == -size * (size - 1) / 2);
}

static void gather_blocks(int count, int room, MPI_Datatype type) {
    int counts[MOST], places[MOST];
    for (int i = 0; i < size; i++) counts[i] = room, places[i] = i * ROOM;
    MPI_Gatherv(in, count, type, out, counts, places, MPI_INT, 0, WORLD);
    for (int i = 0; rank == 0 && i < size; i++) check_block(out + i * ROOM, 1000 * i);
}

static void gatherv_type(void) { gather_blocks(SENT * sizeof(int), SENT, MPI_CHAR); }

static void gatherv_room(void) { gather_blocks(SENT, ROOM, MPI_INT); }

static void bcast_room(void) {
    MPI_Bcast(rank == 0 ? in : out, rank == 0 ? SENT : ROOM, MPI_INT, 0, WORLD);
    if (rank > 0) check_block(out, 0);
}

static void scatter_room(void) {
    MPI_Scatter(in, SENT, MPI_INT, out, ROOM, MPI_INT, 1, WORLD);
    check_block(out, 1000 + SENT * rank);
}

static void gather_room(void) {
    /* In a tree, a message of several blocks would not say where each ends. */
    int count = rank == 0 || !getenv("RINGMESH_ALGORITHM") ? SENT : ROOM;
    in[SENT] = UNTOUCHED;
    MPI_Gather(in, count, MPI_INT, out, ROOM, MPI_INT, 0, WORLD);
    for (int i = 0; rank == 0 && i < size; i++) check_block(out + i * ROOM, 1000 * i);
}

static void allgather_room(void) {
    MPI_Allgather(in, SENT, MPI_INT, out, ROOM, MPI_INT, WORLD);
    for (int i = 0; i < size; i++) check_block(out + i * ROOM, 1000 * i);
}

static void alltoall_room(void) {
    MPI_Alltoall(in, SENT, MPI_INT, out, ROOM, MPI_INT, WORLD);
    for (int i = 0; i < size; i++) check_block(out + i * ROOM, 1000 * i + SENT * rank);
}

static void empty_calls(void) {
    if (rank == 1) MPI_Allreduce(in, out, 0, MPI_INT, MPI_SUM, WORLD);
    MPI_Barrier(WORLD);
    MPI_Bcast(in, 0, MPI_INT, rank, WORLD);
    MPI_Bcast(in, 1, MPI_INT, 1, WORLD);
    CHECK(in[0] == 1000);
}

static void sendrecv_overlap(void) {
    MPI_Sendrecv(in, LONG - 1, MPI_INT, next, 0, in + 1, LONG - 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 1; i < LONG; i++) CHECK(in[i] == 1000 * previous + i - 1);
}

/* Columns `from` and `into` of a matrix with 4 of them. */
static void shift_column(int from, int into) {
    MPI_Datatype column;
    MPI_Type_vector(LONG / 4 - 1, 1, 4, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Sendrecv(in + from, 1, column, next, 0, in + into, 1, column, previous, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < LONG - 4; i += 4) CHECK(in[into + i] == 1000 * previous + from + i);
    MPI_Type_free(&column);
}

static void strided_overlap(void) { shift_column(0, 4); }

/* This one is right, although the buffers interleave. */
static void interleaved(void) { shift_column(0, 3), shift_column(0, 3); }

static void alltoall_overlap(void) {
    int count = LONG / size;
    MPI_Alltoall(in, count, MPI_INT, in, count, MPI_INT, WORLD);
    for (int i = 0; i < count * size; i++) CHECK(in[i] == 1000 * (i / count) + rank * count + i % count);
}

static void allreduce_overlap(void) {
    MPI_Allreduce(in, in + 1, LONG - 1, MPI_INT, MPI_MIN, WORLD);
    for (int i = 1; i < LONG; i++) CHECK(in[i] == i - 1);
}

/* These would lose or misread data. */
static void bcast_short(void) { MPI_Bcast(in, rank == 0 ? ROOM : SENT, MPI_INT, 0, WORLD); }

static void gatherv_short(void) { gather_blocks(rank == 1 ? ROOM : SENT, SENT, MPI_INT); }

static void max_sign(void) { MPI_Allreduce(in, out, 1, rank ? MPI_UNSIGNED : MPI_INT, MPI_MAX, WORLD); }

static void sum_empty(void) { MPI_Allreduce(in, out, rank ? SENT : 0, MPI_INT, MPI_SUM, WORLD); }

#define NAMED(function) {#function, function}
enum { HARMFUL = 4 };

static const struct {
    const char *name;
    void (*run)(void);
} calls[] = {
    NAMED(bcast_type), NAMED(sum_sign), NAMED(gatherv_type), NAMED(gatherv_room), NAMED(bcast_room),
    NAMED(scatter_room), NAMED(gather_room), NAMED(allgather_room), NAMED(alltoall_room), NAMED(empty_calls),
    NAMED(sendrecv_overlap), NAMED(strided_overlap), NAMED(interleaved), NAMED(alltoall_overlap),
    NAMED(allreduce_overlap), NAMED(bcast_short), NAMED(gatherv_short), NAMED(max_sign), NAMED(sum_empty),
};

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    for (int i = 0; i < LENGTH(calls); i++) {
        if (argc > 1 ? strcmp(argv[1], calls[i].name) != 0 : i >= LENGTH(calls) - HARMFUL) continue;
        reset();
        calls[i].run();
    }
    return finish();
}
