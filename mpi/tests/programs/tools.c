/* The control and performance variables, on two ranks. */
#include <unistd.h>

#include "check.h"

static MPI_T_pvar_session session;

static MPI_T_pvar_handle meter(const char *name, int class) {
    MPI_T_pvar_handle handle;
    int index, count;
    CHECK(MPI_T_pvar_get_index(name, class, &index) == MPI_SUCCESS);
    CHECK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) == MPI_SUCCESS && count == 1);
    return handle;
}

static unsigned long long value_of(MPI_T_pvar_handle handle) {
    unsigned long long value;
    CHECK(MPI_T_pvar_read(session, handle, &value) == MPI_SUCCESS);
    return value;
}

static void measure(int is_tcp) {
    static char data[5000];
    MPI_Request request;
    double seconds;
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle posted = meter("posted_recvq_length", MPI_T_PVAR_CLASS_LEVEL),
                      unexpected = meter("unexpected_recvq_length", MPI_T_PVAR_CLASS_LEVEL),
                      used = meter(is_tcp ? "tcp_bytes_sent" : "shm_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE),
                      unused = meter(is_tcp ? "shm_bytes_sent" : "tcp_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE),
                      waiting = meter("time_waiting", MPI_T_PVAR_CLASS_TIMER);
    CHECK(MPI_T_pvar_start(session, posted) == MPI_T_ERR_PVAR_NO_STARTSTOP);
    MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
    MPI_Irecv(NULL, 0, MPI_CHAR, next, 1, WORLD, &request);
    MPI_Send(data, sizeof data, MPI_CHAR, next, 0, WORLD);
    MPI_Probe(next, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_T_pvar_stop(session, used);
    CHECK(value_of(posted) == 1 && value_of(unexpected) >= 1);
    MPI_Barrier(WORLD);
    MPI_Recv(data, sizeof data, MPI_CHAR, next, 0, WORLD, MPI_STATUS_IGNORE);
    /* Rank 1 sends only when rank 0 has, so at least one of them has a long wait. */
    if (rank == 1) MPI_Wait(&request, MPI_STATUS_IGNORE);
    usleep(20000);
    MPI_Send(NULL, 0, MPI_CHAR, next, 1, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_T_pvar_read(session, waiting, &seconds);
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    CHECK(seconds > 0 && value_of(posted) == 0 && value_of(used) == sizeof data && value_of(unused) == 0);
    CHECK(MPI_T_pvar_reset(session, used) == MPI_SUCCESS && value_of(used) == 0);
    MPI_T_pvar_session_free(&session);
}

int main(void) {
    MPI_T_cvar_handle timeout, transport;
    char text[1024];
    int index, room;
    CHECK(MPI_T_cvar_get_num(&index) == MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &index);
    MPI_T_cvar_get_index("RINGMESH_TIMEOUT", &index);
    MPI_T_cvar_handle_alloc(index, NULL, &timeout, &room);
    MPI_T_cvar_get_index("RINGMESH_TRANSPORT", &index);
    MPI_T_cvar_handle_alloc(index, NULL, &transport, &room);
    CHECK(room == sizeof text && MPI_T_cvar_write(timeout, "soon") == MPI_T_ERR_INVALID);
    CHECK(MPI_T_cvar_write(timeout, "99.5") == MPI_SUCCESS);
    start(MPI_THREAD_SINGLE);
    CHECK(MPI_T_cvar_write(timeout, "1") == MPI_T_ERR_CVAR_SET_NEVER);
    CHECK(MPI_T_cvar_read(timeout, text) == MPI_SUCCESS && !strcmp(text, "99.5"));
    MPI_T_cvar_read(transport, text);
    measure(!strcmp(text, "tcp"));
    finish();
    CHECK(MPI_T_cvar_handle_free(&timeout) == MPI_SUCCESS && MPI_T_finalize() == MPI_SUCCESS);
    return 0;
}
