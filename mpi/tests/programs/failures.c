/* What each call of ULFM tells after a death, on four ranks under --keep-going. */
#include <signal.h>

#include "check.h"

static int size_of(MPI_Group group) {
    int count;
    MPI_Group_size(group, &count);
    MPI_Group_free(&group);
    return count;
}

/* Rank 3 dies while the others have a receive from any source pending. */
static void acknowledge(MPI_Comm comm) {
    MPI_Request any, named;
    MPI_Group failed;
    int got = -1, flag = ~(1 << rank), count;
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &any);
    MPIX_Comm_agree(comm, &(int){0});
    if (rank == 3) raise(SIGKILL);
    FAILS(MPIX_ERR_PROC_FAILED_PENDING, "rank 3", MPI_Wait, &any, MPI_STATUS_IGNORE);
    FAILS(MPIX_ERR_PROC_FAILED_PENDING, "rank 3", MPI_Test, &any, &count, MPI_STATUS_IGNORE);
    CHECK(any != MPI_REQUEST_NULL && count == 0 && MPI_Ibarrier(comm, &named) == MPI_SUCCESS);
    FAILS(MPIX_ERR_PROC_FAILED, "rank 3", MPI_Wait, &named, MPI_STATUS_IGNORE);
    FAILS(MPIX_ERR_PROC_FAILED, "rank 3", MPIX_Comm_agree, comm, &flag);
    CHECK(flag == ~7);
    MPIX_Comm_get_failed(comm, &failed);
    CHECK(size_of(failed) == 1);
    MPIX_Comm_failure_get_acked(comm, &failed);
    CHECK(size_of(failed) == 0);
    CHECK(MPIX_Comm_ack_failed(comm, 4, &count) == MPI_SUCCESS && count == 1);
    CHECK(MPIX_Comm_agree(comm, &flag) == MPI_SUCCESS);
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % 3, 0, comm);
    CHECK(MPI_Wait(&any, MPI_STATUS_IGNORE) == MPI_SUCCESS && got == (rank + 2) % 3);
    MPIX_Comm_agree(comm, &flag);
}

static void revoke_and_shrink(MPI_Comm comm) {
    MPI_Comm smaller;
    MPI_Request request;
    int flag, sum;
    if (rank == 0) MPIX_Comm_revoke(comm);
    CHECK(MPI_Irecv(&sum, 1, MPI_INT, 0, 0, comm, &request) == MPI_SUCCESS);
    FAILS(MPIX_ERR_REVOKED, "rank 0 revoked", MPI_Wait, &request, MPI_STATUS_IGNORE);
    CHECK(MPIX_Comm_is_revoked(comm, &flag) == MPI_SUCCESS && flag);
    MPIX_Comm_ishrink(comm, &smaller, &request);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    CHECK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, smaller) == MPI_SUCCESS && sum == 3);
    flag = rank | 8;
    MPIX_Comm_iagree(smaller, &flag, &request);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS && flag == 8);
    MPI_Comm_free(&smaller);
}

/* The even ranks are one group, and the odd ranks the other. */
static void shrink_between_groups(MPI_Comm inter) {
    MPI_Comm smaller;
    int flag = ~(1 << rank), count;
    CHECK(MPIX_Comm_shrink(inter, &smaller) == MPI_SUCCESS);
    MPI_Comm_remote_size(smaller, &count);
    CHECK(MPIX_Comm_agree(smaller, &flag) == MPI_SUCCESS);
    CHECK(count == (rank == 1 ? 2 : 1) && flag == (rank == 1 ? ~5 : ~2));
    MPI_Comm_free(&smaller);
}

int main(void) {
    MPI_Comm comm, half, inter;
    start(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 0, &inter);
    acknowledge(comm);
    revoke_and_shrink(comm);
    shrink_between_groups(inter);
    return finish();
}
