/* Streams, groups and splits. Three ranks. */
#include "support.h"

enum { LONG = 1 << 18 };
static ecclComm_t comm;
static topsStream_t streams[2];
static int rank, size, left, right, long_in[LONG], long_out[LONG];

/* Each call uses the result of the one before, whatever their streams. */
static void chain(void) {
    int value = 1;
    for (int i = 0; i < 11; i++)
        OK(ecclAllReduce(&value, &value, 1, ecclInt, ecclSum, comm, streams[(i + rank) / 3 % 2]));
    OK(ecclAllReduce(&value, &value, 1, ecclInt, ecclSum, comm, NULL));
    CHECK(value == 531441);
}

/* The left rank sends only once this one has seen its stream busy. Nobody here drives the stream. */
static void background(void) {
    int got = -1, go = 0;
    OK(ecclRecv(&got, 1, ecclInt, left, comm, streams[0]));
    CHECK(topsStreamQuery(streams[0]) == topsErrorNotReady);
    sum_of(go, comm);
    OK(ecclSend(&rank, 1, ecclInt, right, comm, NULL));
    while (topsStreamQuery(streams[0]) == topsErrorNotReady) usleep(100);
    OK(topsStreamQuery(streams[0]));
    CHECK(got == left);
}

static void mixed_group(topsStream_t first, topsStream_t second) {
    ecclComm_t pair;
    int many[100], own = -1, in_pair = 0, pair_rank;
    OK(ecclCommSplit(comm, rank == 1 ? ECCL_SPLIT_NOCOLOR : 7, -rank, &pair));
    CHECK((pair == NULL) == (rank == 1));
    for (int i = 0; i < LONG; i++) long_in[i] = rank + i, long_out[i] = -1;
    OK(ecclGroupStart());
    OK(ecclSend(long_in, LONG, ecclInt, right, comm, first));
    OK(ecclRecv(&own, 1, ecclInt, rank, comm, first));
    OK(ecclGroupStart());
    for (int i = 0; i < 100; i++) {
        many[i] = i + rank;
        OK(ecclAllReduce(&many[i], &many[i], 1, ecclInt, i % 2 ? ecclSum : ecclMax, comm, i % 3 ? first : second));
    }
    OK(ecclGroupEnd());
    CHECK(many[99] == 99 + rank);
    if (pair) OK(ecclAllReduce(&rank, &in_pair, 1, ecclInt, ecclSum, pair, second));
    OK(ecclSend(&rank, 1, ecclInt, rank, comm, second));
    OK(ecclSend(NULL, 0, ecclInt, right, comm, first));
    OK(ecclRecv(long_out, LONG, ecclInt, left, comm, second));
    OK(ecclRecv(NULL, 0, ecclInt, left, comm, second));
    OK(ecclGroupEnd());
    OK(topsStreamSynchronize(first) || topsStreamSynchronize(second));
    for (int i = 0; i < 100; i++) CHECK(many[i] == (i % 2 ? 3 * i + 3 : i + 2));
    for (int i = 0; i < LONG; i++) CHECK(long_out[i] == left + i);
    CHECK(own == rank);
    if (pair) CHECK(in_pair == 2 && !ecclCommUserRank(pair, &pair_rank) && pair_rank == !rank);
    OK(ecclCommDestroy(pair));
}

int main(void) {
    comm = join_world(&rank, &size);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    OK(topsStreamCreate(&streams[0]) || topsStreamCreate(&streams[1]));
    chain();
    background();
    mixed_group(NULL, NULL);
    mixed_group(streams[0], streams[0]);
    mixed_group(streams[0], streams[1]);
    mixed_group(NULL, streams[1]);

    /* A child outlives its parent, and a destroy waits for queued work. */
    ecclComm_t child;
    int last = 1;
    OK(ecclCommSplit(comm, 0, 0, &child) || ecclCommDestroy(comm));
    usleep(rank * 5000);
    OK(ecclAllReduce(&last, &last, 1, ecclInt, ecclSum, child, streams[0]) || ecclCommDestroy(child));
    CHECK(last == size);
    OK(topsStreamDestroy(streams[0]) || topsStreamDestroy(streams[1]));
}
