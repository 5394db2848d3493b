/* Point-to-point messages and requests, around a ring of any size. */
#include "check.h"

enum { LARGE = 1 << 18 };
static int out[LARGE], in[LARGE];

static void every_mode_delivers(void) {
    int (*const modes[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Bsend,
                                                                                 MPI_Rsend};
    void *attached;
    int attached_size;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int mode = 0; mode < LENGTH(modes); mode++)
        for (int count = 1; count <= LARGE; count *= 512) {
            MPI_Request request;
            MPI_Status status = {.MPI_ERROR = 77};
            out[count - 1] = rank + mode;
            MPI_Irecv(in, LARGE, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
            MPI_Barrier(WORLD);
            modes[mode](out, count, MPI_INT, next, mode, WORLD);
            MPI_Wait(&request, &status);
            CHECK(request == MPI_REQUEST_NULL && in[count - 1] == previous + mode);
            CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == mode && status.MPI_ERROR == 77);
            CHECK(count_of(&status, MPI_INT) == count);
        }
    MPI_Buffer_detach(&attached, &attached_size);
    CHECK(attached == MPI_BUFFER_AUTOMATIC);
}

static void a_buffered_send_copies_and_returns(void) {
    static char room[sizeof out + MPI_BSEND_OVERHEAD];
    MPI_Request flush;
    void *attached;
    MPI_Count attached_size;
    MPI_Comm_attach_buffer(WORLD, room, sizeof room);
    out[LARGE - 1] = rank;
    MPI_Bsend(out, LARGE, MPI_INT, next, 0, WORLD);
    out[LARGE - 1] = -1;
    MPI_Comm_iflush_buffer(WORLD, &flush);
    MPI_Recv(in, LARGE, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Comm_detach_buffer_c(WORLD, &attached, &attached_size);
    CHECK(in[LARGE - 1] == previous && attached == room && attached_size == sizeof room);
}

static void persistent_requests_start_again(void) {
    MPI_Request requests[2];
    MPI_Comm comm;
    int sent, got, index;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Recv_init(&got, 1, MPI_INT, previous, 0, comm, &requests[0]);
    MPI_Ssend_init(&sent, 1, MPI_INT, next, 0, comm, &requests[1]);
    MPI_Comm_free(&comm);
    for (int round = 0; round < 3; round++) {
        sent = 10 * rank + round;
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(got == 10 * previous + round && requests[0] != MPI_REQUEST_NULL);
    }
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    CHECK(index == MPI_UNDEFINED);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void partitions_match_in_the_order_of_their_making(void) {
    MPI_Request requests[4];
    int arrived;
    MPI_Psend_init(out, 4, 2, MPI_INT, next, 5, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(out + 8, 1, 8, MPI_INT, next, 5, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Precv_init(in, 2, 4, MPI_INT, previous, 5, WORLD, MPI_INFO_NULL, &requests[2]);
    MPI_Precv_init(in + 8, 8, 1, MPI_INT, previous, 5, WORLD, MPI_INFO_NULL, &requests[3]);
    for (int round = 0; round < 2; round++) {
        MPI_Startall(4, requests);
        for (int i = 0; i < 16; i++) out[i] = 100 * rank + i + round;
        MPI_Pready(0, requests[1]);
        MPI_Pready_list(2, (int[]){3, 0}, requests[0]);
        MPI_Pready_range(1, 2, requests[0]);
        do MPI_Parrived(requests[2], 1, &arrived);
        while (!arrived);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < 16; i++) CHECK(in[i] == 100 * previous + i + round);
    }
    for (int i = 0; i < 4; i++) MPI_Request_free(&requests[i]);
}

static void a_matched_probe_takes_its_message(void) {
    MPI_Request requests[2];
    MPI_Message message;
    MPI_Status status;
    MPI_Isend((int[]){1, 2, 3}, 3, MPI_INT, next, 9, WORLD, &requests[0]);
    MPI_Isend((int[]){4}, 1, MPI_INT, next, 9, WORLD, &requests[1]);
    MPI_Mprobe(previous, 9, WORLD, &message, &status);
    CHECK(count_of(&status, MPI_INT) == 3);
    MPI_Recv(in + 3, 3, MPI_INT, previous, 9, WORLD, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, 3, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK_INTS(in, 1, 2, 3, 4);

    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &status);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(in, 3, MPI_INT, &message, &status);
    CHECK(message == MPI_MESSAGE_NULL && status.MPI_SOURCE == MPI_PROC_NULL && count_of(&status, MPI_INT) == 0);
}

static void replacing_sends_the_old_values(void) {
    MPI_Request request;
    MPI_Status status;
    for (int i = 0; i < LARGE; i++) in[i] = rank + i;
    MPI_Isendrecv_replace(in, LARGE, MPI_INT, next, 1, previous, 1, WORLD, &request);
    MPI_Wait(&request, &status);
    CHECK(in[LARGE - 1] == previous + LARGE - 1 && status.MPI_SOURCE == previous);
    MPI_Sendrecv_replace(in, LARGE, MPI_INT, previous, 2, next, 2, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < LARGE; i++) CHECK(in[i] == rank + i);
}

static void some_requests_end_and_one_is_cancelled(void) {
    MPI_Request requests[3] = {MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    int indices[3], ended, flag;
    MPI_Irecv(&in[0], 1, MPI_INT, previous, 40, WORLD, &requests[1]);
    MPI_Irecv(&in[1], 1, MPI_INT, previous, 41, WORLD, &requests[2]);
    MPI_Send(&rank, 1, MPI_INT, next, 41, WORLD);
    do MPI_Request_get_status_some(3, requests, &ended, indices, statuses);
    while (ended == 0);
    CHECK(requests[2] != MPI_REQUEST_NULL && statuses[0].MPI_TAG == 41);
    MPI_Testall(3, requests, &flag, statuses);
    CHECK(!flag && requests[2] != MPI_REQUEST_NULL);
    MPI_Waitsome(3, requests, &ended, indices, statuses);
    CHECK(ended == 1 && indices[0] == 2 && in[1] == previous);
    MPI_Cancel(&requests[1]);
    MPI_Waitany(3, requests, &ended, statuses);
    MPI_Test_cancelled(statuses, &flag);
    CHECK(ended == 1 && flag);
    MPI_Testsome(3, requests, &ended, indices, statuses);
    CHECK(ended == MPI_UNDEFINED);
}

static int query(void *calls, MPI_Status *status) {
    *(int *)calls += 1;
    return MPI_Status_set_elements(status, MPI_INT, 6);
}

static int release(void *calls) { return *(int *)calls += 10, MPI_SUCCESS; }
static int cancel(void *calls, int complete) { return *(int *)calls += complete ? 1000 : 100, MPI_SUCCESS; }

static void a_generalized_request_ends_when_told(void) {
    MPI_Request request, copy;
    MPI_Status status;
    int calls = 0, flag;
    MPI_Grequest_start(query, release, cancel, &calls, &request);
    MPI_Test(&request, &flag, &status);
    MPI_Cancel(&request);
    CHECK(!flag && calls == 100);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    CHECK(calls == 111 && count_of(&status, MPI_INT) == 6);

    MPI_Grequest_start(query, release, cancel, &calls, &request);
    copy = request;
    MPI_Request_free(&request);
    CHECK(calls == 111);
    MPI_Grequest_complete(copy);
    CHECK(calls == 121);
}

/* mpi4py's tests drop such a request, and free both buffers. */
static void a_matched_message_to_oneself_arrives_at_once(void) {
    enum { COUNT = 300000 };
    static int out[COUNT], in[COUNT];
    MPI_Request requests[2];
    MPI_Message message;
    for (int i = 0; i < COUNT; i++) out[i] = i;
    MPI_Issend(out, COUNT, MPI_INT, rank, 9, WORLD, &requests[0]);
    MPI_Mprobe(rank, 9, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv(in, COUNT, MPI_INT, &message, &requests[1]);
    CHECK(!memcmp(in, out, sizeof in));
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void waitany_returns_the_first_request_that_has_ended(void) {
    enum { COUNT = 3 };
    MPI_Request requests[COUNT];
    for (int active = 1; active <= COUNT; active++) {
        int got[COUNT], index, has_ended = 0;
        for (int i = 0; i < active; i++) MPI_Irecv(&got[i], 1, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
        for (int i = 0; i < active; i++) MPI_Send(&i, 1, MPI_INT, 0, i, MPI_COMM_SELF);
        while (!has_ended) MPI_Request_get_status(requests[active - 1], &has_ended, MPI_STATUS_IGNORE);
        for (int i = 0; i < active; i++) {
            MPI_Waitany(active, requests, &index, MPI_STATUS_IGNORE);
            CHECK(index == i && got[index] == index);
        }
    }
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    every_mode_delivers();
    a_buffered_send_copies_and_returns();
    persistent_requests_start_again();
    partitions_match_in_the_order_of_their_making();
    a_matched_probe_takes_its_message();
    a_matched_message_to_oneself_arrives_at_once();
    replacing_sends_the_old_values();
    some_requests_end_and_one_is_cancelled();
    waitany_returns_the_first_request_that_has_ended();
    a_generalized_request_ends_when_told();
    return finish();
}
