/* One thread for each rank. */
#include "example.h"
#include <pthread.h>

enum { RANKS = 3 };
static ecclUniqueId id;

static void *run_rank(void *rank) {
    ecclComm_t comm;
    CHECK(ecclCommInitRank(&comm, RANKS, id, *(int *)rank));
    sum_ranks(comm);
    return NULL;
}

int main(void) {
    pthread_t threads[RANKS];
    int ranks[RANKS];
    CHECK(ecclGetUniqueId(&id));
    for (int rank = 0; rank < RANKS; rank++) {
        ranks[rank] = rank;
        CHECK(pthread_create(&threads[rank], NULL, run_rank, &ranks[rank]));
    }
    for (int rank = 0; rank < RANKS; rank++) CHECK(pthread_join(threads[rank], NULL));
    return 0;
}
