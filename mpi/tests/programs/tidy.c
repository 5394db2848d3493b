/* Uses each kind of object and frees it, so that whatever a leak check finds is the library's. */
#include "check.h"

#define LONG 100000

static void add(void *from, void *into, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((int *)into)[i] += ((int *)from)[i];
}

static void messages(MPI_Comm comm) {
    int *sent = calloc(LONG, sizeof(int)), *received = malloc(LONG * sizeof(int));
    MPI_Datatype column;
    MPI_Request request;
    MPI_Type_vector(4, 1, 3, MPI_INT, &column);
    MPI_Type_commit(&column);
    sent[9] = sent[LONG - 1] = rank;
    MPI_Isend(sent, 1, column, next, 0, comm, &request);
    MPI_Recv(received, 4, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(received[3] == previous);
    MPI_Sendrecv(sent, LONG, MPI_INT, next, 1, received, LONG, MPI_INT, previous, 1, comm, MPI_STATUS_IGNORE);
    CHECK(received[0] == 0 && received[LONG - 1] == previous);
    MPI_Type_free(&column);
    free(sent), free(received);
}

/* Bytes that nobody has set, such as a struct's padding, may be sent. The answers to them are still defined. */
static void padding(MPI_Comm comm) {
    int *volatile unset = malloc(100 * sizeof(int)), zeros[100] = {0}, received[100];
    for (int turn = 0; turn < 8; turn++) {
        if (rank == 0) MPI_Send(unset, 100, MPI_INT, next, 2, comm);
        MPI_Recv(received, 100, MPI_INT, previous, 2, comm, MPI_STATUS_IGNORE);
        if (rank == 0) CHECK(received[99] == 0);
        else MPI_Send(zeros, 100, MPI_INT, next, 2, comm);
    }
    free(unset);
}

static void reductions(MPI_Comm comm) {
    int one = 1, sum;
    MPI_Op op;
    MPI_Request request;
    MPI_Op_create(add, 1, &op);
    MPI_Allreduce_init(&one, &sum, 1, MPI_INT, op, comm, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    MPI_Op_free(&op);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == size * size);
    /* Enough for the communicator to get slots. */
    for (int turn = 0; turn < 40; turn++) MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == size);
}

static void window(MPI_Comm comm) {
    int *own;
    MPI_Win win;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &own, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK(*own == previous);
    MPI_Win_free(&win);
}

int main(void) {
    MPI_Comm comm;
    start(MPI_THREAD_MULTIPLE);
    MPI_Comm_split(WORLD, 0, rank, &comm);
    messages(comm);
    padding(comm);
    reductions(comm);
    window(comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    CHECK(MPI_Send(&rank, 1, MPI_INT, size, 0, comm) == MPI_ERR_RANK);
    MPI_Comm_free(&comm);
    return finish();
}
