/* Sessions before, during and after MPI_Init. */
#include "check.h"

static void use_a_session(void) {
    MPI_Session session;
    MPI_Group everyone, reversed;
    MPI_Comm comm;
    char buffer[1000];
    int sum, got, length;
    void *detached;
    CHECK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session) == MPI_SUCCESS);
    FAILS(MPI_ERR_ARG, "mpi://NONE", MPI_Group_from_session_pset, session, "mpi://NONE", &everyone);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &everyone);
    MPI_Group_rank(everyone, &rank);
    MPI_Group_size(everyone, &size);
    MPI_Group_range_incl(everyone, 1, (int[][3]){{size - 1, 0, -1}}, &reversed);
    MPI_Comm_create_from_group(reversed, "tag", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == size * (size - 1) / 2);

    FAILS(MPI_ERR_BUFFER, "no buffer", MPI_Bsend, &rank, 1, MPI_INT, rank, 0, comm);
    MPI_Session_attach_buffer(session, buffer, sizeof buffer);
    CHECK(MPI_Bsend(&rank, 1, MPI_INT, rank, 0, comm) == MPI_SUCCESS);
    MPI_Recv(&got, 1, MPI_INT, rank, 0, comm, MPI_STATUS_IGNORE);
    MPI_Session_detach_buffer(session, &detached, &length);
    CHECK(got == size - 1 - rank && detached == buffer);

    MPI_Comm_free(&comm), MPI_Group_free(&reversed), MPI_Group_free(&everyone);
    CHECK(MPI_Session_finalize(&session) == MPI_SUCCESS && session == MPI_SESSION_NULL);
}

static void expect_phase(int initialized, int finalized) {
    int flags[2];
    MPI_Initialized(&flags[0]), MPI_Finalized(&flags[1]);
    CHECK_INTS(flags, initialized, finalized);
}

int main(void) {
    for (int round = 0; round < 40; round++) use_a_session();
    expect_phase(0, 0);
    start(MPI_THREAD_SINGLE);
    use_a_session();
    expect_phase(1, 0);
    finish();
    use_a_session();
    expect_phase(1, 1);
    return 0;
}
