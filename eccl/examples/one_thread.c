/* One thread for all ranks. It needs a group: a lone call would wait for the ranks that it has yet to act for. */
#include "example.h"

enum { RANKS = 3 };

int main(void) {
    ecclComm_t comms[RANKS];
    int values[RANKS];
    CHECK(ecclCommInitAll(comms, RANKS, NULL));
    CHECK(ecclGroupStart());
    for (int rank = 0; rank < RANKS; rank++) {
        values[rank] = rank;
        CHECK(ecclAllReduce(&values[rank], &values[rank], 1, ecclInt, ecclSum, comms[rank], NULL));
    }
    CHECK(ecclGroupEnd());
    for (int rank = 0; rank < RANKS; rank++) {
        printf("rank %d: the sum is %d\n", rank, values[rank]);
        CHECK(ecclCommDestroy(comms[rank]));
    }
    return 0;
}
