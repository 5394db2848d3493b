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

/* Each rank cuts the same collectives, short and long, into groups of its own length. Rank 0 makes lone calls. */
static void unequal_groups(topsStream_t stream) {
    enum { CALLS = 150 };
    int starts[CALLS + 1] = {0}, length = 1 + 35 * rank;
    for (int i = 0; i < CALLS; i++) starts[i + 1] = starts[i] + (i % 23 ? i % 5 : 30000);
    for (int i = 0; i < starts[CALLS]; i++) long_out[i] = rank + i;
    for (int i = 0; i < CALLS; i++) {
        int *data = long_out + starts[i], count = starts[i + 1] - starts[i];
        if (rank && i % length == 0) OK(ecclGroupStart());
        if (i % 7) OK(ecclAllReduce(data, data, count, ecclInt, ecclSum, comm, stream));
        else OK(ecclBcast(data, count, ecclInt, i % size, comm, stream));
        if (rank && ((i + 1) % length == 0 || i + 1 == CALLS)) OK(ecclGroupEnd());
    }
    OK(topsStreamSynchronize(stream));
    for (int i = 0; i < CALLS; i++)
        for (int at = starts[i]; at < starts[i + 1]; at++) CHECK(long_out[at] == (i % 7 ? 3 * at + 3 : at + i % size));
}

/* A queued group that waits for the others does not hold back the send that they wait for. */
static void send_past_a_group(void) {
    int values[2] = {1, 1};
    if (rank) OK(ecclRecv(NULL, 0, ecclInt, 0, comm, NULL));
    OK(ecclGroupStart());
    for (int i = 0; i < 2; i++) OK(ecclAllReduce(values + i, values + i, 1, ecclInt, ecclSum, comm, streams[0]));
    OK(ecclGroupEnd());
    for (int peer = 1; peer < size && rank == 0; peer++) OK(ecclSend(NULL, 0, ecclInt, peer, comm, NULL));
    CHECK(!topsStreamSynchronize(streams[0]) && values[0] == size && values[1] == size);
}

int main(void) {
    comm = join_world(&rank, &size);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    OK(topsStreamCreate(&streams[0]) || topsStreamCreate(&streams[1]));
    chain();
    background();
    unequal_groups(NULL);
    unequal_groups(streams[0]);
    send_past_a_group();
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
