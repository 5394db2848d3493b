/* What the examples share. */
#include <eccl.h>
#include <stdio.h>
#include <stdlib.h>

/* Both ecclSuccess and topsSuccess are 0. */
#define CHECK(call) \
    do { \
        if ((call) != 0) { \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, ecclGetLastError(NULL)); \
            exit(1); \
        } \
    } while (0)

/* Adds up the rank numbers on a stream, prints the sum, and frees the communicator. */
static inline void sum_ranks(ecclComm_t comm) {
    int rank, sum;
    topsStream_t stream;
    CHECK(ecclCommUserRank(comm, &rank));
    CHECK(topsStreamCreate(&stream));
    CHECK(ecclAllReduce(&rank, &sum, 1, ecclInt, ecclSum, comm, stream));
    /* Here a program would compute something else. */
    CHECK(topsStreamSynchronize(stream));
    printf("rank %d: the sum is %d\n", rank, sum);
    CHECK(topsStreamDestroy(stream));
    CHECK(ecclCommDestroy(comm));
}
