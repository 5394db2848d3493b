/* Ranks that stop, die, abort, leave or never come. The argument names the case. */
#include "support.h"

static ecclComm_t comm;
static int data[1 << 20];

static ecclResult_t long_sum(topsStream_t stream) {
    return ecclAllReduce(data, data, COUNT(data), ecclInt, ecclSum, comm, stream);
}

static ecclResult_t short_sums(topsStream_t stream) {
    ecclResult_t result = ecclGroupStart();
    for (int i = 0; i < 100 && !result; i++) result = ecclAllReduce(data + i, data + i, 1, ecclInt, ecclSum, comm, stream);
    return ecclGroupEnd();
}

static void *abort_soon(void *unused) {
    usleep(100000);
    OK(ecclCommAbort(comm));
    return unused;
}

/* The call fails, because of the abort or, on a slow machine, because that came first. */
static void abort_during(ecclResult_t (*call)(topsStream_t)) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, abort_soon, NULL));
    ecclResult_t result = call(NULL);
    CHECK(result == ecclInvalidArgument || (result == ecclSystemError && strstr(ecclGetLastError(NULL), "aborted")));
    OK(pthread_join(thread, NULL));
}

static ecclResult_t destroy(topsStream_t unused) { return (void)unused, ecclCommDestroy(comm); }

static void await_failure(void) {
    ecclResult_t error;
    while (!ecclCommGetAsyncError(comm, &error) && error == ecclSuccess) usleep(1000);
    CHECK(error == ecclSystemError && strstr(ecclGetLastError(comm), "rank 1"));
}

/* Rank 0 is this process, and rank 1 a child that does what `fate` says. */
static void with_peer(const char *fate) {
    ecclUniqueId id;
    topsStream_t stream;
    int pipe_ends[2], status;
    OK(pipe(pipe_ends));
    pid_t child = fork();
    if (child) CHECK(!ecclGetUniqueId(&id) && write(pipe_ends[1], &id, sizeof id) == sizeof id);
    else CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL) && read(pipe_ends[0], &id, sizeof id) == sizeof id);
    OK(ecclCommInitRank(&comm, 2, id, !child) || topsStreamCreate(&stream));
    CHECK(sum_of(1, comm) == 2);
    if (!child) {
        CHECK(read(pipe_ends[0], &status, 1) == 1);
        if (!strncmp(fate, "stop", 4)) raise(SIGSTOP);
        if (!strcmp(fate, "abort")) OK(ecclCommAbort(comm));
        if (!strcmp(fate, "destroy")) OK(ecclCommDestroy(comm));
        if (strcmp(fate, "die")) pause();
        _exit(0);
    }
    CHECK(write(pipe_ends[1], "", 1) == 1);
    if (!strncmp(fate, "stop", 4)) {
        CHECK(waitpid(child, &status, WUNTRACED) == child);
        int grouped = !strcmp(fate, "stop-grouped"), queued = !grouped && strcmp(fate, "stop") != 0;
        if (queued) OK(long_sum(stream) || long_sum(stream));
        abort_during(grouped ? short_sums : strcmp(fate, "stop-destroy") ? long_sum : destroy);
        if (queued) FAILS(topsStreamSynchronize(stream), topsErrorLaunchFailure, "aborted");
    } else if (!strcmp(fate, "destroy")) {
        FAILS(ecclRecv(data, 1, ecclInt, 1, comm, NULL), ecclSystemError, "destroyed its communicator");
        OK(ecclCommDestroy(comm));
    } else {
        await_failure();
        FAILS(long_sum(NULL), ecclSystemError, "rank 1");
        OK(ecclCommAbort(comm));
    }
    OK(topsStreamDestroy(stream) || kill(child, SIGKILL));
    CHECK(waitpid(child, &status, 0) == child && (WIFSIGNALED(status) || status == 0));
}

/* Three ranks under --keep-going. The survivors go on with the stream that they had, by a shrink or a new id. */
static void survive(int shrinks) {
    ecclUniqueId spare;
    ecclComm_t rest;
    topsStream_t stream;
    int rank, size;
    comm = join_world(&rank, &size);
    OK(topsStreamCreate(&stream) || (rank == 0 && ecclGetUniqueId(&spare)));
    OK(ecclBroadcast(&spare, &spare, sizeof spare, ecclChar, 0, comm, NULL));
    /* Rank 1 dies only when both others have the id. */
    for (int peer = 0; peer < size && rank == 1; peer += 2) OK(ecclRecv(NULL, 0, ecclInt, peer, comm, NULL));
    if (rank == 1) _exit(7);
    ecclSend(NULL, 0, ecclInt, 1, comm, NULL);
    OK(long_sum(stream));
    CHECK(topsStreamSynchronize(stream) == topsErrorLaunchFailure);
    if (shrinks) OK(ecclCommShrink(comm, (int[]){1}, 1, &rest, NULL, ECCL_SHRINK_ABORT) || ecclCommAbort(comm));
    else OK(ecclCommAbort(comm) || ecclCommInitRank(&rest, 2, spare, rank / 2));
    comm = rest;
    data[0] = rank;
    OK(long_sum(stream) || topsStreamSynchronize(stream) || topsStreamDestroy(stream) || ecclCommDestroy(comm));
    printf("went on with %d\n", data[0]);
}

int main(int argc, char **argv) {
    ecclUniqueId id;
    CHECK(argc == 2);
    if (!strcmp(argv[1], "survive") || !strcmp(argv[1], "shrink")) {
        survive(!strcmp(argv[1], "shrink"));
    } else if (!strcmp(argv[1], "absent")) {
        OK(setenv("RINGMESH_JOIN_TIMEOUT", "0.2", 1) || ecclGetUniqueId(&id));
        FAILS(ecclCommInitRank(&comm, 2, id, 0), ecclSystemError, "RINGMESH_JOIN_TIMEOUT");
        CHECK(strstr(ecclGetLastError(NULL), "rank 1") != NULL);
    } else {
        with_peer(argv[1]);
    }
}
