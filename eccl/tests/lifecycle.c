/* Configs, inits that do not block or are aborted, finalize and shrink. One process holds all ranks. */
#include "support.h"

static ecclResult_t state_of(ecclComm_t comm) {
    ecclResult_t state;
    OK(ecclCommGetAsyncError(comm, &state));
    return state;
}

static ecclResult_t settled(ecclComm_t comm) {
    while (state_of(comm) == ecclInProgress) continue;
    return state_of(comm);
}

static ecclResult_t start_init(ecclComm_t *comm, int size, ecclUniqueId id, int rank) {
    ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    config.commName = "workers";
    return ecclCommInitRankConfig(comm, size, id, rank, &config);
}

static int sum_of_ranks(ecclComm_t *comms, int size) {
    int values[3];
    OK(ecclGroupStart());
    for (int i = 0; i < size; i++) {
        OK(ecclCommUserRank(comms[i], &values[i]));
        OK(ecclAllReduce(&values[i], &values[i], 1, ecclInt, ecclSum, comms[i], NULL));
    }
    OK(ecclGroupEnd());
    return values[size - 1];
}

static void configs(void) {
    ecclUniqueId ids[2];
    ecclComm_t comm, child;
    ecclConfig_t blank = {0}, config = ECCL_CONFIG_INITIALIZER;
    OK(ecclGetUniqueId(ids) || ecclGetUniqueId(ids + 1));
    FAILS(ecclCommInitRankConfig(&comm, 1, ids[0], 0, &blank), ecclInvalidArgument, "ECCL_CONFIG_INITIALIZER");
    config.blocking = 2;
    FAILS(ecclCommInitRankConfig(&comm, 1, ids[0], 0, &config), ecclInvalidArgument, "blocking is 2");
    config.blocking = 1, config.netName = "IB";
    FAILS(ecclCommInitRankConfig(&comm, 1, ids[0], 0, &config), ecclInvalidArgument, "netName");
    config.netName = "Socket", config.minCTAs = 4, config.maxCTAs = 16;
    FAILS(ecclCommInitRankScalable(&comm, 1, 0, 0, ids, &config), ecclInvalidArgument, "nId is 0");
    OK(ecclCommInitRankScalable(&comm, 1, 0, 2, ids, &config) || ecclCommSplit(comm, 0, 0, &child, &config));
    CHECK(sum_of(5, child) == 5);
    OK(ecclCommFinalize(comm) || ecclCommDestroy(comm) || ecclCommDestroy(child));
}

static void without_blocking(void) {
    ecclUniqueId id;
    ecclComm_t comms[2];
    topsStream_t stream;
    int value = 7, got = 0;
    OK(ecclGetUniqueId(&id) || topsStreamCreate(&stream));
    CHECK(start_init(comms, 2, id, 0) == ecclInProgress && state_of(comms[0]) == ecclInProgress);
    FAILS(ecclSend(&value, 1, ecclInt, 1, comms[0], NULL), ecclInvalidUsage, "still joining");
    OK(ecclGroupStart() || start_init(comms + 1, 2, id, 1));
    CHECK(ecclGroupEnd() == ecclInProgress);
    OK(settled(comms[0]) || settled(comms[1]));
    CHECK(sum_of_ranks(comms, 2) == 1);

    OK(ecclRecv(&got, 1, ecclInt, 1, comms[0], stream));
    CHECK(ecclCommFinalize(comms[0]) == ecclInProgress && state_of(comms[0]) == ecclInProgress);
    FAILS(ecclSend(&value, 1, ecclInt, 1, comms[0], NULL), ecclInvalidUsage, "finalized (communicator \"workers\")");
    OK(ecclSend(&value, 1, ecclInt, 0, comms[1], NULL) || settled(comms[0]));
    CHECK(got == 7);
    OK(ecclCommDestroy(comms[0]) || ecclCommDestroy(comms[1]) || topsStreamDestroy(stream));
}

static void *abort_when_set(void *place) {
    ecclComm_t comm;
    while (!(comm = __atomic_load_n((ecclComm_t *)place, __ATOMIC_ACQUIRE))) usleep(1000);
    OK(ecclCommAbort(comm));
    return NULL;
}

static void aborted_inits(void) {
    ecclUniqueId id;
    ecclComm_t comms[2] = {0};
    pthread_t thread;
    OK(ecclGetUniqueId(&id) || pthread_create(&thread, NULL, abort_when_set, comms));
    FAILS(ecclCommInitRank(comms, 2, id, 0), ecclSystemError, "aborted before all ranks had joined");
    CHECK(!pthread_join(thread, NULL) && !comms[0]);

    OK(ecclGetUniqueId(&id));
    CHECK(start_init(comms, 2, id, 0) == ecclInProgress);
    OK(ecclCommAbort(comms[0]));

    OK(ecclGetUniqueId(&id));
    CHECK(start_init(comms, 2, id, 0) == ecclInProgress && start_init(comms + 1, 3, id, 1) == ecclInProgress);
    CHECK(settled(comms[0]) == ecclInvalidUsage && strstr(ecclGetLastError(comms[0]), "disagree"));
    OK(ecclCommDestroy(comms[0]) || ecclCommAbort(comms[1]));
}

static void shrinking(int flags) {
    ecclComm_t comms[3], rest[2];
    topsStream_t stream;
    int middle = 1, value = 0;
    OK(ecclCommInitAll(comms, 3, NULL) || topsStreamCreate(&stream));
    FAILS(ecclCommShrink(comms[1], &middle, 1, rest, NULL, flags), ecclInvalidArgument, "rank 1 is excluded");
    FAILS(ecclCommShrink(comms[0], (int[]){3}, 1, rest, NULL, flags), ecclInvalidArgument, "rank 3 is out of range");
    if (flags == ECCL_SHRINK_ABORT) OK(ecclAllReduce(&value, &value, 1, ecclInt, ecclSum, comms[0], stream));
    for (int i = 0; i < 2; i++) OK(ecclCommShrink(comms[2 * i], &middle, 1, rest + i, NULL, flags));
    if (flags == ECCL_SHRINK_ABORT) FAILS(topsStreamSynchronize(stream), topsErrorLaunchFailure, "aborted");
    else CHECK(sum_of_ranks(comms, 3) == 3);
    for (int i = 0; i < 3; i++) OK(ecclCommAbort(comms[i]));
    CHECK(sum_of_ranks(rest, 2) == 1 && !ecclCommCuDevice(rest[1], &value) && value == 2);
    OK(ecclCommDestroy(rest[0]) || ecclCommDestroy(rest[1]) || topsStreamDestroy(stream));
}

int main(void) {
    configs();
    without_blocking();
    aborted_inits();
    shrinking(ECCL_SHRINK_DEFAULT);
    shrinking(ECCL_SHRINK_ABORT);
}
