/* The collective C API of ringmesh. Link with -leccl, or ask pkg-config for eccl.
 *
 * Buffers are host memory, and counts are in elements. A count of 0 is valid everywhere, and then a buffer may be null.
 * No function ends the process: a failure is a result, and ecclGetLastError has its text.
 */
#ifndef ECCL_H
#define ECCL_H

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

#ifdef __cplusplus
extern "C" {
#endif

/* One rank of a communicator. Once it is freed, a call with it gives ecclInvalidArgument. */
typedef struct ecclComm *ecclComm_t;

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
    ecclNumResults = 6
} ecclResult_t;

/* Each op works on each type, and all ranks get the same bits. Integers wrap. NaN wins ecclMax and ecclMin.
 * ecclAvg divides the sum by the number of ranks, toward zero for integers. */
typedef enum ecclRedOp_t {
    ecclSum = 0,
    ecclProd = 1,
    ecclMax = 2,
    ecclMin = 3,
    ecclAvg = 4,
    ecclNumOps = 5
} ecclRedOp_t;

/* The 16-bit floats are accumulated as float, and rounded once. */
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
    ecclNumTypes = 10
} ecclDataType_t;

/* The ECCL_VERSION_CODE of the library. */
ecclResult_t ecclGetVersion(int *version);

/* ---- Making and freeing communicators ----
 * A new handle is null until its communicator exists: inside a group, until the outermost ecclGroupEnd. */

/* Makes an id for one communicator. Hand its bytes to all ranks by any means.
 * This process must live until they have all joined. */
ecclResult_t ecclGetUniqueId(ecclUniqueId *id);

/* Joins as `rank` of `nranks`, bound to the thread's device. Returns when all have joined, or fails after
 * RINGMESH_JOIN_TIMEOUT seconds (300), naming those that have not. One thread joins as several ranks in a group. */
ecclResult_t ecclCommInitRank(ecclComm_t *comm, int nranks, ecclUniqueId id, int rank);

/* Makes all `ndev` ranks in this process. Rank i is bound to devlist[i], or to i if devlist is null. */
ecclResult_t ecclCommInitAll(ecclComm_t *comms, int ndev, const int *devlist);

/* Joins the job that `ringmesh run`, Slurm or torchrun started; with no launcher, as rank 0 of 1.
 * A launched process can call either this or MPI_Init, once. */
ecclResult_t ecclCommInitWorld(ecclComm_t *comm);

/* A collective that makes a communicator for each colour, with ranks ordered by key and then by their old rank.
 * ECCL_SPLIT_NOCOLOR gives null. Old and new may be freed in any order. */
ecclResult_t ecclCommSplit(ecclComm_t comm, int color, int key, ecclComm_t *newcomm);

/* Waits for the communicator's queued work, and frees it. It needs no call on another rank. Accepts null. */
ecclResult_t ecclCommDestroy(ecclComm_t comm);

/* Cancels the communicator's work, fails it on all ranks, and frees it. On return no buffer is in use any more.
 * It waits for no other rank, and may be called while another thread is blocked on `comm`. Accepts null. */
ecclResult_t ecclCommAbort(ecclComm_t comm);

/* ---- Questions ---- */

/* The number of ranks. */
ecclResult_t ecclCommCount(const ecclComm_t comm, int *count);

/* The device that this rank is bound to. */
ecclResult_t ecclCommDevice(const ecclComm_t comm, int *device);

/* This rank's number. */
ecclResult_t ecclCommUserRank(const ecclComm_t comm, int *rank);

/* Why the communicator has failed: ecclSystemError after a peer's death or abort. If it has not, the result of its
 * first operation that failed on a stream, or ecclSuccess. */
ecclResult_t ecclCommGetAsyncError(ecclComm_t comm, ecclResult_t *error);

/* The text of the communicator's latest error, or of a later one of this thread that concerned no communicator.
 * For null: this thread's latest, or else the process's. It is "" if there is none, and is not cleared.
 * This thread's next ecclGetLastError overwrites the text. */
const char *ecclGetLastError(ecclComm_t comm);

/* A constant text for a result. */
const char *ecclGetErrorString(ecclResult_t result);

/* ---- Collectives ----
 * All ranks make the same calls in the same order. With a stream, a call returns once it is queued, and its buffers
 * are in use until the stream has done it. With a null stream, it returns once it is done.
 * `send` and `recv` may overlap only as "in place" says. */

/* Copies the root's `send` to every rank's `recv`. Other ranks' `send` is ignored. In place: send == recv. */
ecclResult_t ecclBroadcast(const void *send, void *recv, size_t count, ecclDataType_t type, int root, ecclComm_t comm,
                           topsStream_t stream);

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

/* Puts rank i's `send` in block i of every rank's `recv`. In place: send == recv + rank * sendcount. */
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

#ifdef __cplusplus
}
#endif

#endif
