/* Each bad argument raises its class, with the call's name and the bad value, and MPI goes on working. */
#include "check.h"
#include <limits.h>

static int data[8];

static void in_messages(void) {
    MPI_Request request;
    FAILS(MPI_ERR_RANK, "99", MPI_Send, data, 1, MPI_INT, 99, 0, WORLD);
    FAILS(MPI_ERR_RANK, "-1", MPI_Isend, data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    FAILS(MPI_ERR_RANK, "-77", MPI_Recv, data, 1, MPI_INT, -77, 0, WORLD, MPI_STATUS_IGNORE);
    FAILS(MPI_ERR_TAG, "-5", MPI_Ssend, data, 1, MPI_INT, 0, -5, WORLD);
    FAILS(MPI_ERR_TAG, "-6", MPI_Probe, 0, -6, WORLD, MPI_STATUS_IGNORE);
    FAILS(MPI_ERR_COUNT, "-3", MPI_Irecv, data, -3, MPI_INT, 0, 0, WORLD, &request);
    FAILS(MPI_ERR_COUNT, "9223372036854775807", MPI_Send_c, data, LLONG_MAX, MPI_INT, 0, 0, WORLD);
    FAILS(MPI_ERR_BUFFER, "null", MPI_Send, NULL, 1, MPI_INT, 0, 0, WORLD);
    FAILS(MPI_ERR_BUFFER, "attached", MPI_Bsend, data, 1, MPI_INT, 0, 0, WORLD);
    FAILS(MPI_ERR_ARG, "request", MPI_Isend, data, 1, MPI_INT, 0, 0, WORLD, NULL);
}

static void in_collectives(void) {
    FAILS(MPI_ERR_ROOT, "64", MPI_Bcast, data, 1, MPI_INT, 64, WORLD);
    FAILS(MPI_ERR_COUNT, "-2", MPI_Allgather, data, 1, MPI_INT, data + 4, -2, MPI_INT, WORLD);
    FAILS(MPI_ERR_COUNT, "-9", MPI_Reduce_scatter, data, data + 4, (int[]){1, -9}, MPI_INT, MPI_SUM, WORLD);
    FAILS(MPI_ERR_OP, "MPI_BAND", MPI_Allreduce, data, data + 4, 1, MPI_FLOAT, MPI_BAND, WORLD);
    FAILS(MPI_ERR_OP, "MPI_REPLACE", MPI_Scan, data, data + 4, 1, MPI_INT, MPI_REPLACE, WORLD);
    FAILS(MPI_ERR_BUFFER, "MPI_IN_PLACE", MPI_Allreduce, data, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD);
    FAILS(MPI_ERR_TOPOLOGY, "MPI_COMM_WORLD", MPI_Neighbor_allgather, data, 1, MPI_INT, data, 1, MPI_INT, WORLD);
}

static void in_handles(void) {
    MPI_Comm comm, freed;
    MPI_Datatype type = MPI_INT;
    MPI_Request request = (MPI_Request)0x1234, done;
    MPI_Group group;
    FAILS(MPI_ERR_COMM, "MPI_COMM_NULL", MPI_Barrier, MPI_COMM_NULL);
    FAILS(MPI_ERR_COMM, "0xdeadbeef", MPI_Comm_rank, (MPI_Comm)0xdeadbeef, data);
    /* Only in the standard ABI does a value tell its kind. */
    FAILS(MPI_ERR_COMM, sizeof comm == sizeof(int) ? "0x4c000405" : "MPI_INT", MPI_Comm_size, (MPI_Comm)MPI_INT, data);
    FAILS(MPI_ERR_TYPE, "MPI_DATATYPE_NULL", MPI_Send, data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD);
    FAILS(MPI_ERR_TYPE, "0x0", MPI_Type_size, (MPI_Datatype)0, data);
    FAILS(MPI_ERR_TYPE, "MPI_INT", MPI_Type_free, &type);
    FAILS(MPI_ERR_OP, "MPI_OP_NULL", MPI_Reduce_local, data, data + 1, 1, MPI_INT, MPI_OP_NULL);
    FAILS(MPI_ERR_REQUEST, "0x1234", MPI_Wait, &request, MPI_STATUS_IGNORE);
    FAILS(MPI_ERR_REQUEST, "0x1234", MPI_Waitall, 1, &request, MPI_STATUSES_IGNORE);
    FAILS(MPI_ERR_GROUP, "MPI_GROUP_NULL", MPI_Group_size, MPI_GROUP_NULL, data);
    FAILS(MPI_ERR_INFO, "MPI_INFO_NULL", MPI_Info_set, MPI_INFO_NULL, "key", "value");
    FAILS(MPI_ERR_KEYVAL, "501", MPI_Comm_set_attr, WORLD, MPI_TAG_UB, NULL);
    FAILS(MPI_ERR_ERRHANDLER, "MPI_ERRHANDLER_NULL", MPI_Comm_set_errhandler, WORLD, MPI_ERRHANDLER_NULL);

    MPI_Comm_dup(WORLD, &comm);
    freed = comm;
    MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &comm);
    FAILS(MPI_ERR_COMM, "0x", MPI_Barrier, freed);
    MPI_Comm_group(comm, &group);
    FAILS(MPI_ERR_COMM, "0x", MPI_Barrier, (MPI_Comm)group);
    FAILS(MPI_ERR_RANK, "twice", MPI_Group_incl, group, 2, (int[]){0, 0}, &group);

    MPI_Ibarrier(comm, &request);
    done = request;
    FAILS(MPI_ERR_REQUEST, "persistent", MPI_Start, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    FAILS(MPI_ERR_REQUEST, "0x", MPI_Wait, &done, MPI_STATUS_IGNORE);
}

static void in_datatypes(void) {
    MPI_Datatype type;
    int position = 2;
    FAILS(MPI_ERR_COUNT, "-4", MPI_Type_contiguous, -4, MPI_INT, &type);
    FAILS(MPI_ERR_ARG, "-8", MPI_Type_indexed, 1, (int[]){-8}, data, MPI_INT, &type);
    FAILS(MPI_ERR_ARG, "63 bits", MPI_Type_vector_c, 1LL << 40, 1LL << 40, 1, MPI_INT, &type);
    FAILS(MPI_ERR_TRUNCATE, "position 2", MPI_Pack, data, 1, MPI_INT, data + 4, 5, &position, WORLD);
    MPI_Type_contiguous(2, MPI_INT, &type);
    FAILS(MPI_ERR_TYPE, "committed", MPI_Send, data, 1, type, 0, 0, WORLD);
    FAILS(MPI_ERR_DIMS, "7", MPI_Dims_create, 7, 2, (int[]){2, 0});
}

static void a_long_message_is_cut_and_reported(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2] = {{.MPI_ERROR = -1}};
    int got[2] = {0, -1};
    MPI_Isend((int[]){5, 6}, 2, MPI_INT, next, 0, WORLD, &requests[0]);
    MPI_Irecv(got, 1, MPI_INT, previous, 0, WORLD, &requests[1]);
    FAILS(MPI_ERR_IN_STATUS, "8 bytes", MPI_Waitall, 2, requests, statuses);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_TRUNCATE);
    CHECK_INTS(got, 5, -1);
}

static MPI_Comm blamed;
static int raised;

static void remember(MPI_Comm *comm, int *code, ...) { blamed = *comm, raised = *code; }

static void errors_reach_the_right_handler(void) {
    MPI_Errhandler handler;
    MPI_Comm child;
    MPI_Comm_create_errhandler(remember, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_dup(MPI_COMM_SELF, &child);
    CHECK(MPI_Send(data, 1, MPI_INT, 1, 0, child) == MPI_ERR_RANK && blamed == child && raised == MPI_ERR_RANK);
    CHECK(MPI_Type_size(MPI_DATATYPE_NULL, data) == MPI_ERR_TYPE && blamed == MPI_COMM_SELF);
    CHECK(MPI_Comm_call_errhandler(child, MPI_ERR_IO) == MPI_SUCCESS && blamed == child && raised == MPI_ERR_IO);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    in_messages();
    in_collectives();
    in_handles();
    in_datatypes();
    a_long_message_is_cut_and_reported();
    errors_reach_the_right_handler();
    FAILS(MPI_ERR_OTHER, "before", MPI_Init, NULL, NULL);
    return finish();
}
