/* The collective C API of ringmesh. Link with -leccl, or ask pkg-config for eccl.
 *
 * Buffers are host memory: a device pointer gives ecclInvalidArgument.
 * Counts are in elements. A count of 0 is valid everywhere, and then a buffer may be null.
 * No function ends the process: a failure is a result, and ecclGetLastError has its text.
 */
#ifndef ECCL_H
#define ECCL_H

#include <limits.h>
#include <stddef.h>

#include "tops_runtime.h"

#define ECCL_MAJOR 0
#define ECCL_MINOR 1
#define ECCL_PATCH 0
#define ECCL_VERSION(x, y, z) ((x) * 10000 + (y) * 100 + (z))
#define ECCL_VERSION_CODE ECCL_VERSION(ECCL_MAJOR, ECCL_MINOR, ECCL_PATCH)

#define ECCL_UNIQUE_ID_BYTES 128

/* The colour of a rank that wants no communicator from ecclCommSplit. */
#define ECCL_SPLIT_NOCOLOR (-1)

/* The flags of ecclCommShrink. */
#define ECCL_SHRINK_DEFAULT 0
#define ECCL_SHRINK_ABORT 1

/* The flags of ecclCommWindowRegister. */
#define ECCL_WIN_DEFAULT 0
#define ECCL_WIN_COLL_SYMMETRIC 1

#ifdef __cplusplus
extern "C" {
#endif

/* One rank of a communicator. Once it is freed, a call with it gives ecclInvalidArgument. */
typedef struct ecclComm *ecclComm_t;

/* A buffer that all ranks have registered. */
typedef struct ecclWindow *ecclWindow_t;

/* Names a communicator that is yet to be made. It holds a secret: whoever has these bytes may join. */
typedef struct ecclUniqueId {
    char internal[ECCL_UNIQUE_ID_BYTES];
} ecclUniqueId;

typedef enum ecclResult_t {
    ecclSuccess = 0,
    ecclUnhandledTopsError = 1, /* Never returned: there is no device that could fail. */
    ecclSystemError = 2,        /* A rank died or aborted, a wait timed out, or the system refused something. */
    ecclInternalError = 3,      /* A fault in this library. */
    ecclInvalidArgument = 4,    /* The call did nothing, and the communicator is still usable. */
    ecclInvalidUsage = 5,       /* The calls are out of order, or the ranks disagree. */
    ecclNumResults = 6,         /* Counts the results above, and is none itself. */
    ecclInProgress = 7,         /* No failure: a communicator that does not block is being made or finalized. */
    ecclRemoteError = ecclSystemError
} ecclResult_t;

/* The options of a communicator. Start from ECCL_CONFIG_INITIALIZER, which leaves each undefined. */
typedef struct ecclConfig_t {
    size_t size; /* These three belong to the initializer. */
    unsigned int magic;
    unsigned int version;
    int blocking;       /* With 0, an init and ecclCommFinalize return at once: see ecclCommGetAsyncError. */
    int cgaClusterSize; /* Like the others without a comment, it tunes a GPU. It is ignored, with one warning. */
    int minCTAs;
    int maxCTAs;
    const char *netName; /* "Socket" is the only one. */
    int splitShare;      /* 0 or 1. A communicator always shares its parent's connections. */
    int trafficClass;
    const char *commName; /* Is added to the communicator's errors. */
    int collnetEnable;
    int CTAPolicy;
    int shrinkShare; /* As splitShare. */
    int nvlsCTAs;
} ecclConfig_t;

#define ECCL_CONFIG_UNDEF_INT INT_MIN
#define ECCL_CONFIG_UNDEF_PTR NULL
#define ECCL_CONFIG_INITIALIZER                                                                                        \
    {sizeof(ecclConfig_t), 0x6563636c, ECCL_VERSION_CODE, INT_MIN, INT_MIN, INT_MIN, INT_MIN, NULL,                    \
     INT_MIN,              INT_MIN,    NULL,              INT_MIN, INT_MIN, INT_MIN, INT_MIN}

/* Each op works on each type, and all ranks get the same bits. Integers wrap. NaN wins ecclMax and ecclMin.
 * ecclAvg divides the sum by the number of ranks, toward zero for integers. */
typedef enum ecclRedOp_t {
    ecclSum = 0,
    ecclProd = 1,
    ecclMax = 2,
    ecclMin = 3,
    ecclAvg = 4,
    ecclNumOps = 5,
    ecclMaxRedOp = INT_MAX /* Makes room for the ops of ecclRedOpCreatePreMulSum. */
} ecclRedOp_t;

/* When the scalar of a pre-multiplied sum is read. */
typedef enum ecclScalarResidence_t {
    ecclScalarDevice = 0,       /* Each time that a collective with the op starts. */
    ecclScalarHostImmediate = 1 /* When the op is created. */
} ecclScalarResidence_t;

/* Floats of 16 and 8 bits are accumulated as float, and rounded once.
 * In 8 bits, a finite result that is too large becomes the largest finite value. */
typedef enum ecclDataType_t {
    ecclInt8 = 0,
    ecclChar = 0,
    ecclUint8 = 1,
    ecclInt32 = 2,
    ecclInt = 2,
    ecclUint32 = 3,
    ecclInt64 = 4,
    ecclUint64 = 5,
    ecclFloat16 = 6,
    ecclHalf = 6,
    ecclFloat32 = 7,
    ecclFloat = 7,
    ecclFloat64 = 8,
    ecclDouble = 8,
    ecclBFloat16 = 9,
    ecclBfloat16 = 9,
    ecclNumTypes = 10, /* Counts the types above, and is none itself. */
    ecclFloat8e4m3 = 16,
    ecclFloat8e5m2 = 17
} ecclDataType_t;

/* The ECCL_VERSION_CODE of the library. */
ecclResult_t ecclGetVersion(int *version);

/* ---- Making and freeing communicators ----
 * Inside a group, a new handle is null until the outermost ecclGroupEnd. An init stores its handle before it waits, so
 * that another thread can end the wait with ecclCommAbort. If the wait fails, the handle is freed and set to null.
 * A null config leaves the defaults, or the parent's options. */

/* Makes an id for one communicator. Hand its bytes to all ranks by any means.
 * This process must live until they have all joined. */
ecclResult_t ecclGetUniqueId(ecclUniqueId *id);

/* Joins as `rank` of `nranks`, bound to the thread's device. Returns when all have joined, or fails after
 * RINGMESH_JOIN_TIMEOUT seconds (300), naming those that have not. One thread joins as several ranks in a group. */
ecclResult_t ecclCommInitRank(ecclComm_t *comm, int nranks, ecclUniqueId id, int rank);

/* The same with options. With config->blocking == 0 it gives ecclInProgress at once, as does the ecclGroupEnd around
 * it. The handle is then valid, and must be freed even if the init fails. */
ecclResult_t ecclCommInitRankConfig(ecclComm_t *comm, int nranks, ecclUniqueId id, int rank, ecclConfig_t *config);

/* The same with `nId` ids, in the same order on all ranks. The first serves them all. */
ecclResult_t ecclCommInitRankScalable(ecclComm_t *comm, int nranks, int rank, int nId, ecclUniqueId *ids,
                                      ecclConfig_t *config);

/* Makes all `ndev` ranks in this process. Rank i is bound to devlist[i], or to i if devlist is null. */
ecclResult_t ecclCommInitAll(ecclComm_t *comms, int ndev, const int *devlist);

/* Joins the job that `ringmesh run`, Slurm or torchrun started; with no launcher, as rank 0 of 1.
 * A launched process can call either this or MPI_Init, once. */
ecclResult_t ecclCommInitWorld(ecclComm_t *comm);

/* A collective that makes a communicator for each colour, with ranks ordered by key and then by their old rank.
 * ECCL_SPLIT_NOCOLOR gives null. Old and new may be freed in any order. */
ecclResult_t ecclCommSplit(ecclComm_t comm, int color, int key, ecclComm_t *newcomm);

/* The same with options. In C99 and C++11, an ecclCommSplit with five arguments means this. */
ecclResult_t ecclCommSplitConfig(ecclComm_t comm, int color, int key, ecclComm_t *newcomm, ecclConfig_t *config);

#if (defined __STDC_VERSION__ && __STDC_VERSION__ >= 199901L) || (defined __cplusplus && __cplusplus >= 201103L)
#define ECCL_SIXTH_(a, b, c, d, e, f, ...) f
#define ecclCommSplit(...) ECCL_SIXTH_(__VA_ARGS__, ecclCommSplitConfig, ecclCommSplit, ~)(__VA_ARGS__)
#endif

/* Makes a communicator of the ranks that are not listed, in their old order. Those ranks call it, with the same list;
 * the listed ones do not, and may be dead. It works on a failed communicator, and waits for no other rank.
 * The parent's queued work is waited for or, with ECCL_SHRINK_ABORT, cancelled, which fails the parent on all ranks.
 * The parent must still be freed. */
ecclResult_t ecclCommShrink(ecclComm_t comm, int *excludeRanksList, int excludeRanksCount, ecclComm_t *newcomm,
                            ecclConfig_t *config, int shrinkFlags);

/* Waits for the communicator's queued work, and gives the failure of any. A communicator that does not block gives
 * ecclInProgress instead of waiting. It takes no more work afterwards, and must still be freed. Accepts null. */
ecclResult_t ecclCommFinalize(ecclComm_t comm);

/* Waits for the communicator's queued work, and frees it. It needs no call on another rank. Accepts null. */
ecclResult_t ecclCommDestroy(ecclComm_t comm);

/* Cancels the communicator's work, fails it on all ranks, and frees it. On return no buffer is in use any more.
 * It waits for no other rank, and may be called while another thread is blocked on `comm` or in its init.
 * Accepts null. */
ecclResult_t ecclCommAbort(ecclComm_t comm);

/* ---- Questions ---- */

/* The number of ranks. */
ecclResult_t ecclCommCount(const ecclComm_t comm, int *count);

/* The device that this rank is bound to. */
ecclResult_t ecclCommDevice(const ecclComm_t comm, int *device);

/* The same, under NCCL's name. */
ecclResult_t ecclCommCuDevice(const ecclComm_t comm, int *device);

/* This rank's number. */
ecclResult_t ecclCommUserRank(const ecclComm_t comm, int *rank);

/* Why the communicator has failed: ecclSystemError after a peer's death or abort. If it has not, the result of its
 * first operation that failed on a stream, ecclInProgress while it is being made or finalized, or ecclSuccess. */
ecclResult_t ecclCommGetAsyncError(ecclComm_t comm, ecclResult_t *error);

/* The text of the communicator's latest error, or of a later one of this thread that concerned no communicator.
 * For null: this thread's latest, or else the process's. It is "" if there is none, and is not cleared.
 * This thread's next ecclGetLastError overwrites the text. */
const char *ecclGetLastError(ecclComm_t comm);

/* A constant text for a result. */
const char *ecclGetErrorString(ecclResult_t result);

/* Reads RINGMESH_LOG again, and starts the debug log if that asks for it. */
void ecclResetDebugInit(void);

/* ---- Buffers ----
 * Any host memory works, and is as fast unregistered. These calls check their arguments and keep the handles. */

/* As topsMalloc and topsFree. */
ecclResult_t ecclMemAlloc(void **memory, size_t size);
ecclResult_t ecclMemFree(void *memory);

/* A handle lasts until it is deregistered or its communicator is freed. Deregistering accepts null. */
ecclResult_t ecclCommRegister(const ecclComm_t comm, void *buff, size_t size, void **handle);
ecclResult_t ecclCommDeregister(const ecclComm_t comm, void *handle);
ecclResult_t ecclCommWindowRegister(ecclComm_t comm, void *buff, size_t size, ecclWindow_t *win, int winFlags);
ecclResult_t ecclCommWindowDeregister(ecclComm_t comm, ecclWindow_t win);

/* ---- Pre-multiplied sums ---- */

/* Makes an op that multiplies this rank's elements by `*scalar`, rounds them to `type`, and then sums over the ranks.
 * It is valid for that type and this communicator. Each rank may have a scalar of its own. */
ecclResult_t ecclRedOpCreatePreMulSum(ecclRedOp_t *op, void *scalar, ecclDataType_t type,
                                      ecclScalarResidence_t residence, ecclComm_t comm);

/* Frees such an op. Calls that have been made with it go on. */
ecclResult_t ecclRedOpDestroy(ecclRedOp_t op, ecclComm_t comm);

/* ---- Collectives ----
 * All ranks make the same calls in the same order. With a stream, a call returns once it is queued, and its buffers
 * are in use until the stream has done it. With a null stream, it returns once it is done.
 * `send` and `recv` may overlap only as "in place" says. */

/* Copies the root's `send` to every rank's `recv`. Other ranks' `send` is ignored. In place: send == recv. */
ecclResult_t ecclBroadcast(const void *send, void *recv, size_t count, ecclDataType_t type, int root, ecclComm_t comm,
                           topsStream_t stream);

/* A broadcast in place. */
ecclResult_t ecclBcast(void *buff, size_t count, ecclDataType_t type, int root, ecclComm_t comm, topsStream_t stream);

/* Reduces all ranks' `send` into every rank's `recv`. In place: send == recv. */
ecclResult_t ecclAllReduce(const void *send, void *recv, size_t count, ecclDataType_t type, ecclRedOp_t op,
                           ecclComm_t comm, topsStream_t stream);

/* Reduces all ranks' `send` into the root's `recv`. Other ranks' `recv` is ignored. In place: send == recv. */
ecclResult_t ecclReduce(const void *send, void *recv, size_t count, ecclDataType_t type, ecclRedOp_t op, int root,
                        ecclComm_t comm, topsStream_t stream);

/* Reduces nranks * recvcount elements, and gives block i to rank i.
 * In place: recv == send + rank * recvcount. */
ecclResult_t ecclReduceScatter(const void *send, void *recv, size_t recvcount, ecclDataType_t type, ecclRedOp_t op,
                               ecclComm_t comm, topsStream_t stream);

/* Puts rank i's `send` in block i of every rank's `recv`.
 * In place: send == recv + rank * sendcount; or send == recv, and then the first block is the contribution. */
ecclResult_t ecclAllGather(const void *send, void *recv, size_t sendcount, ecclDataType_t type, ecclComm_t comm,
                           topsStream_t stream);

/* Puts rank i's `send` in block i of the root's `recv`, which other ranks ignore.
 * In place: send == recv + root * count. */
ecclResult_t ecclGather(const void *send, void *recv, size_t count, ecclDataType_t type, int root, ecclComm_t comm,
                        topsStream_t stream);

/* Gives block i of the root's `send`, which other ranks ignore, to rank i. In place: recv == send + root * count. */
ecclResult_t ecclScatter(const void *send, void *recv, size_t count, ecclDataType_t type, int root, ecclComm_t comm,
                         topsStream_t stream);

/* Block j of rank i's `send` becomes block i of rank j's `recv`. In place: send == recv. */
ecclResult_t ecclAllToAll(const void *send, void *recv, size_t count, ecclDataType_t type, ecclComm_t comm,
                          topsStream_t stream);

/* Puts the recvcounts[i] elements of rank i's `send` at recv + displs[i]. The arrays are read before the call returns.
 * In place: send == recv + displs[rank]. */
ecclResult_t ecclAllGatherv(const void *send, void *recv, const size_t *recvcounts, const size_t *displs,
                            ecclDataType_t type, ecclComm_t comm, topsStream_t stream);

/* Sends sendcounts[i] elements from send + sdispls[i] to rank i, and receives recvcounts[i] from it at
 * recv + rdispls[i]. The arrays are read before the call returns. */
ecclResult_t ecclAllToAllv(const void *send, const size_t *sendcounts, const size_t *sdispls, void *recv,
                           const size_t *recvcounts, const size_t *rdispls, ecclDataType_t type, ecclComm_t comm,
                           topsStream_t stream);

/* ---- Sends and receives ----
 * They match in order for each pair of ranks. A send to oneself needs its receive in the same group. */

/* Sends to `peer`. It may not end until the peer receives, so put calls that cross in a group. */
ecclResult_t ecclSend(const void *send, size_t count, ecclDataType_t type, int peer, ecclComm_t comm,
                      topsStream_t stream);

/* Receives from `peer`. A message of another type or count is used up, and gives ecclInvalidUsage. */
ecclResult_t ecclRecv(void *recv, size_t count, ecclDataType_t type, int peer, ecclComm_t comm, topsStream_t stream);

/* ---- Groups ----
 * A group belongs to the calling thread, and groups nest. It may mix all kinds of call, communicators and streams. */

/* From here on, calls are only checked and noted. */
ecclResult_t ecclGroupStart(void);

/* The outermost one starts all noted calls, which run concurrently, and waits for those with a null stream.
 * If one was refused, it starts none and gives that call's result. */
ecclResult_t ecclGroupEnd(void);

typedef struct ecclSimInfo_t {
    size_t size; /* These three belong to the initializer. */
    unsigned int magic;
    unsigned int version;
    float estimatedTime; /* In microseconds. */
} ecclSimInfo_t;

#define ECCL_UNDEF_FLOAT (-1.0f)
#define ECCL_SIM_INFO_INITIALIZER {sizeof(ecclSimInfo_t), 0x6563636c, ECCL_VERSION_CODE, ECCL_UNDEF_FLOAT}

/* Ends a group as ecclGroupEnd does, but drops its calls. The outermost one gives the time that the cost model expects of
 * them, as an order of magnitude. Sends, receives and the collectives with a count per rank count as no time. */
ecclResult_t ecclGroupSimulateEnd(ecclSimInfo_t *simInfo);

#ifdef __cplusplus
}
#endif

#endif
