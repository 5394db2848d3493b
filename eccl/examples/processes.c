/* One process for each rank, with no launcher: a pipe carries the id. */
#define _POSIX_C_SOURCE 200809L
#include "example.h"
#include <sys/wait.h>
#include <unistd.h>

enum { RANKS = 3 };

int main(void) {
    int ends[2], rank = 0, status, failed = 0;
    ecclUniqueId id;
    ecclComm_t comm;
    CHECK(pipe(ends));
    for (int child = 1; child < RANKS && rank == 0; child++)
        if (fork() == 0) rank = child;
    if (rank == 0) {
        CHECK(ecclGetUniqueId(&id));
        for (int child = 1; child < RANKS; child++) CHECK(write(ends[1], &id, sizeof id) != sizeof id);
    } else {
        close(ends[1]);
        CHECK(read(ends[0], &id, sizeof id) != sizeof id);
    }
    CHECK(ecclCommInitRank(&comm, RANKS, id, rank));
    sum_ranks(comm);
    while (wait(&status) > 0) failed |= status != 0;
    return failed;
}
