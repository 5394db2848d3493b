/* One thread for all ranks: the rules for bad calls, and communicators in turn. The argument is how many. */
#include "support.h"
#include <dirent.h>
#include <sys/mman.h>

static ecclComm_t comms[2];

static void sum_together(ecclComm_t *ranks, int count) {
    static int values[2][1 << 16];
    OK(ecclGroupStart());
    for (int rank = 0; rank < 2; rank++) {
        values[rank][count - 1] = rank + 1;
        OK(ecclAllReduce(values[rank], values[rank], count, ecclInt, ecclSum, ranks[rank], NULL));
    }
    OK(ecclGroupEnd());
    CHECK(values[0][count - 1] == 3 && values[1][count - 1] == 3);
}

static void tops(void) {
    int number;
    char *memory, copy[3];
    topsStream_t stream;
    CHECK(!ecclGetVersion(&number) && number == ECCL_VERSION_CODE && !*ecclGetLastError(NULL));
    CHECK(strcmp(ecclGetErrorString(ecclInvalidUsage), ecclGetErrorString(99)) != 0);
    CHECK(*topsGetErrorString(topsErrorNotReady));
    CHECK(!topsGetDeviceCount(&number) && number >= 1 && !topsGetDevice(&number) && number == 0);
    CHECK(!topsSetDevice(900) && topsSetDevice(-1) == topsErrorInvalidDevice);
    CHECK(!topsGetDevice(&number) && number == 900);
    OK(topsMalloc((void **)&memory, 3) || topsMemset(memory, 'a', 3) || topsMemcpy(copy, memory, 3, topsMemcpyDefault));
    CHECK(!memcmp(copy, "aaa", 3) && topsMemcpy(copy, memory, 3, 5) && topsMemset(NULL, 0, 1) && topsGetDevice(NULL));
    CHECK(!topsFree(memory) && topsFree(memory) == topsErrorInvalidValue && !topsFree(NULL));
    CHECK(topsMalloc((void **)&memory, SIZE_MAX / 2) == topsErrorOutOfMemory && !memory);
    OK(topsStreamCreate(&stream) || topsStreamQuery(stream) || topsStreamDestroy(stream) || topsStreamQuery(NULL));
    CHECK(topsStreamSynchronize(stream) == topsErrorInvalidHandle);
    CHECK(topsStreamDestroy(stream) == topsErrorInvalidHandle);
    FAILS(ecclSend(copy, 1, ecclChar, 1, comms[0], stream), ecclInvalidArgument, "has been freed");
}

static void bad_arguments(ecclComm_t comm) {
    int a[4] = {0}, b[4];
    size_t ones[2] = {1, 1}, zeros[2] = {0, 0};
    ecclComm_t other;
    FAILS(ecclAllReduce(NULL, b, 1, ecclInt, ecclSum, comm, NULL), ecclInvalidArgument, "send is null");
    FAILS(ecclAllGather(a, NULL, 1, ecclInt, comm, NULL), ecclInvalidArgument, "recv is null");
    FAILS(ecclAllReduce(a, b, 1, ecclNumTypes, ecclSum, comm, NULL), ecclInvalidArgument, "type 10 is out of range");
    FAILS(ecclReduceScatter(a, b, 1, ecclInt, ecclNumOps, comm, NULL), ecclInvalidArgument, "op 5 is out of range");
    FAILS(ecclBroadcast(a, b, 1, ecclInt, 2, comm, NULL), ecclInvalidArgument, "root 2 is out of range");
    FAILS(ecclRecv(a, 1, ecclInt, -1, comm, NULL), ecclInvalidArgument, "peer -1 is out of range");
    FAILS(ecclAllToAll(a, b, SIZE_MAX / 4, ecclInt, comm, NULL), ecclInvalidArgument, "too large");
    FAILS(ecclAllReduce(a, a + 1, 2, ecclInt, ecclSum, comm, NULL), ecclInvalidArgument, "overlap");
    FAILS(ecclAllGatherv(a, b, ones, zeros, ecclInt, comm, NULL), ecclInvalidArgument, "overlap");
    FAILS(ecclAllToAllv(a, ones, NULL, b, ones, zeros, ecclInt, comm, NULL), ecclInvalidArgument, "sdispls is null");
    FAILS(ecclCommSplit(comm, -2, 0, &other), ecclInvalidArgument, "color is -2");
    FAILS(ecclCommCount(comm, NULL), ecclInvalidArgument, "is null");
    FAILS(ecclCommCount(NULL, a), ecclInvalidArgument, "the communicator is null");
    FAILS(ecclCommInitAll(&other, 0, NULL), ecclInvalidArgument, "ndev is 0");
    FAILS(ecclCommInitAll(&other, 1, (int[]){-1}), ecclInvalidArgument, "devlist[0] is -1");
    FAILS(ecclGroupEnd(), ecclInvalidUsage, "ecclGroupStart");
    FAILS(ecclSend(a, 1, ecclInt, 0, comm, NULL), ecclInvalidUsage, "same group");
    CHECK(strstr(ecclGetLastError(comm), "same group") && strstr(ecclGetLastError(comm), "ecclSend on rank 0"));

    /* Neither group may start its allreduce, which would wait for ever. */
    OK(ecclGroupStart() || ecclAllReduce(a, b, 1, ecclInt, ecclSum, comm, NULL));
    CHECK(ecclSend(a, 1, ecclInt, 9, comm, NULL) == ecclInvalidArgument);
    FAILS(ecclGroupEnd(), ecclInvalidArgument, "peer 9");
    OK(ecclGroupStart() || ecclAllReduce(a, b, 1, ecclInt, ecclSum, comm, NULL));
    OK(ecclRecv(a, 1, ecclInt, 0, comm, NULL));
    FAILS(ecclGroupEnd(), ecclInvalidUsage, "same group");
}

/* To the CPU, device memory is a range of addresses that it may not touch. */
static void device_pointers(ecclComm_t comm) {
    int host[2] = {0};
    ecclRedOp_t op;
    void *handle, *device = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    FAILS(ecclAllReduce(device, host, 1, ecclInt, ecclSum, comm, NULL), ecclInvalidArgument, "is not host memory");
    FAILS(ecclRecv((char *)device + 4097, 1, ecclChar, 1, comm, NULL), ecclInvalidArgument, "device pointer");
    FAILS(ecclRedOpCreatePreMulSum(&op, device, ecclInt, ecclScalarDevice, comm), ecclInvalidArgument, "scalar");
    FAILS(ecclCommRegister(comm, device, 8, &handle), ecclInvalidArgument, "is not host memory");
    FAILS(topsMemcpy(host, device, 4, topsMemcpyDeviceToHost), topsErrorInvalidValue, "is not host memory");
    OK(munmap(device, 1 << 20));
}

static void registrations(void) {
    void *memory, *handle;
    ecclWindow_t window;
    OK(ecclMemAlloc(&memory, 4096) || ecclCommRegister(comms[0], memory, 4096, &handle));
    OK(ecclCommWindowRegister(comms[0], memory, 4096, &window, ECCL_WIN_COLL_SYMMETRIC));
    FAILS(ecclCommDeregister(comms[1], handle), ecclInvalidArgument, "was not registered");
    OK(ecclCommDeregister(comms[0], handle) || ecclCommWindowDeregister(comms[0], window));
    FAILS(ecclCommWindowDeregister(comms[0], window), ecclInvalidArgument, "has been deregistered");
    OK(ecclCommDeregister(comms[0], NULL) || ecclMemFree(memory));
    FAILS(ecclMemFree(memory), ecclInvalidArgument, "has been freed");
}

/* Rank 1 takes no part, so a call that was started would wait for ever. */
static float simulated(size_t count, int calls) {
    static int values[1 << 20];
    ecclSimInfo_t info = ECCL_SIM_INFO_INITIALIZER;
    OK(ecclGroupStart());
    while (calls--) OK(ecclAllReduce(values, values, count, ecclInt, ecclSum, comms[0], NULL));
    OK(ecclGroupSimulateEnd(&info));
    return info.estimatedTime;
}

static ecclResult_t send_two_ints(size_t count, ecclDataType_t type, topsStream_t stream) {
    static int sent[2], got[3];
    OK(ecclGroupStart() || ecclSend(sent, 2, ecclInt, 1, comms[0], stream));
    OK(ecclRecv(got, count, type, 0, comms[1], stream));
    return ecclGroupEnd();
}

static void disagreements(void) {
    topsStream_t stream;
    ecclResult_t error;
    FAILS(send_two_ints(1, ecclInt, NULL), ecclInvalidUsage, "sent 2 of i32, but the receive is for 1 of i32");
    FAILS(send_two_ints(3, ecclInt, NULL), ecclInvalidUsage, "3 of i32");
    CHECK(!ecclCommGetAsyncError(comms[1], &error) && error == ecclSuccess);
    OK(topsStreamCreate(&stream) || send_two_ints(2, ecclFloat, stream));
    FAILS(topsStreamSynchronize(stream), topsErrorLaunchFailure, "2 of f32");
    CHECK(topsStreamQuery(stream) == topsErrorLaunchFailure);
    CHECK(!ecclCommGetAsyncError(comms[1], &error) && error == ecclInvalidUsage);
    OK(send_two_ints(2, ecclInt, stream) || topsStreamSynchronize(stream) || topsStreamDestroy(stream));

    static float data[2][1001];
    ecclComm_t children[2];
    OK(ecclGroupStart() || ecclCommSplit(comms[0], 0, 0, children) || ecclCommSplit(comms[1], 0, 0, children + 1));
    OK(ecclGroupEnd() || ecclGroupStart());
    for (int i = 0; i < 2; i++) OK(ecclAllReduce(data[i], data[i], 1000 + i, ecclFloat, ecclSum, children[i], NULL));
    FAILS(ecclGroupEnd(), ecclInvalidUsage, "count 1001");
    ecclCommDestroy(children[0]);
    OK(ecclCommAbort(children[1]));
}

static ecclResult_t join_two(ecclComm_t *ranks, ecclUniqueId id, int second_rank, int second_size) {
    OK(ecclGroupStart() || ecclCommInitRank(ranks, 2, id, 0));
    OK(ecclCommInitRank(ranks + 1, second_size, id, second_rank));
    return ecclGroupEnd();
}

static void joining(void) {
    ecclUniqueId id;
    ecclComm_t ranks[2];
    int device;
    OK(ecclGetUniqueId(&id));
    FAILS(ecclCommInitRank(ranks, 2, id, 2), ecclInvalidArgument, "rank 2 is out of range");
    id.internal[10] ^= 1;
    FAILS(ecclCommInitRank(ranks, 2, id, 0), ecclInvalidArgument, "corrupt");
    id.internal[10] ^= 1;
    OK(join_two(ranks, id, 1, 2));
    CHECK(!ecclCommDevice(ranks[1], &device) && device == 900);
    sum_together(ranks, 1);
    OK(ecclCommDestroy(ranks[0]) || ecclCommDestroy(ranks[1]));
    CHECK(ecclCommInitRank(ranks, 2, id, 0) != ecclSuccess && strstr(ecclGetLastError(NULL), "stale") && !ranks[0]);
    OK(ecclGetUniqueId(&id));
    FAILS(join_two(ranks, id, 0, 2), ecclInvalidUsage, "rank 0 was given twice");
    OK(ecclGetUniqueId(&id));
    FAILS(join_two(ranks, id, 1, 3), ecclInvalidUsage, "disagree on the number of ranks");
}

static int entries(const char *path) {
    int count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static int shared_mappings(void) {
    char line[4096];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) count += strstr(line, "memfd:") != NULL;
    fclose(maps);
    return count;
}

static void in_turn(int rounds) {
    int files = entries("/proc/self/fd"), threads = entries("/proc/self/task"), mappings = shared_mappings(), number;
    for (int round = 0; round < rounds; round++) {
        ecclComm_t ranks[2], earlier = comms[0];
        OK(ecclCommInitAll(ranks, 2, NULL));
        if (round) FAILS(ecclCommCount(earlier, &number), ecclInvalidArgument, "has been freed");
        CHECK(!ecclCommDevice(ranks[1], &number) && number == 1);
        sum_together(ranks, 1);
        for (int rank = 0; rank < 2; rank++)
            OK(round % 4 == 3 ? ecclCommAbort(ranks[rank]) : ecclCommDestroy(ranks[rank]));
        comms[0] = ranks[0];
    }
    /* The thread behind an id ends by itself, just after its last rank. */
    for (int wait = 0; wait < 20000 && entries("/proc/self/task") > threads; wait++) usleep(1000);
    CHECK(entries("/proc/self/task") == threads && entries("/proc/self/fd") == files && shared_mappings() == mappings);
}

int main(int argc, char **argv) {
    int device;
    if (argc > 1) return in_turn(atoi(argv[1])), 0;
    OK(ecclCommInitAll(comms, 2, (int[]){5, 3}));
    CHECK(!ecclCommDevice(comms[1], &device) && device == 3);
    tops();
    bad_arguments(comms[0]);
    device_pointers(comms[0]);
    registrations();
    CHECK(simulated(1, 0) == 0 && simulated(1, 1) > 0 && simulated(1, 2) > simulated(1, 1));
    CHECK(simulated(1 << 20, 1) > simulated(1, 2));
    disagreements();
    joining();
    sum_together(comms, 1 << 16);
    OK(ecclGroupStart() || ecclCommDestroy(comms[0]) || ecclCommDestroy(comms[1]) || ecclGroupEnd());
    CHECK(ecclCommDestroy(comms[0]) == ecclInvalidArgument && ecclCommAbort(comms[1]) == ecclInvalidArgument);
    OK(ecclCommDestroy(NULL) || ecclCommAbort(NULL));
}
