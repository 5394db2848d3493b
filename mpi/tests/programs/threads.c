/* MPI_THREAD_MULTIPLE: threads that use MPI at once, and threads that end each other's waits. */
#include "check.h"
#include <pthread.h>
#include <stdint.h>

enum { THREADS = 4, ROUNDS = 40 };

static MPI_Comm own[THREADS], alone[THREADS];
static MPI_Request shared;
static int parts[THREADS];

static void start_threads(pthread_t *threads, int count, void *(*work)(void *)) {
    for (intptr_t i = 0; i < count; i++) CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
}

static void join_threads(pthread_t *threads, int count) {
    for (int i = 0; i < count; i++) CHECK(!pthread_join(threads[i], NULL));
}

static void *use_every_table(void *argument) {
    int thread = (int)(intptr_t)argument, is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Datatype pair;
        MPI_Request requests[2];
        MPI_Comm comm;
        int sent[3] = {rank, -1, round}, got[2], sum = thread;
        MPI_Type_vector(2, 1, 2, MPI_INT, &pair);
        MPI_Irecv(got, 2, MPI_INT, previous, thread, WORLD, &requests[0]);
        MPI_Isend(sent, 1, committed(pair), next, thread, WORLD, &requests[1]);
        MPI_Type_free(&pair);
        MPI_Comm_dup(own[thread], &comm);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
        MPI_Comm_free(&comm);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(got[0] == previous && got[1] == round && sum == thread * size);
    }
    return NULL;
}

/* All threads join the same two ranks with the same tag, and each must get an intercommunicator of its own. */
static void *join_partner(void *argument) {
    int thread = (int)(intptr_t)argument, theirs;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm inter;
        MPI_Intercomm_create(alone[thread], 0, own[thread], rank ^ 1, 7, &inter);
        MPI_Sendrecv(&thread, 1, MPI_INT, 0, 0, &theirs, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
        CHECK(theirs == thread);
        MPI_Comm_free(&inter);
    }
    return NULL;
}

static void *complete(void *unused) { return MPI_Grequest_complete(shared), unused; }
static void *cancel(void *unused) { return MPI_Cancel(&shared), unused; }

static void *fill_partition(void *argument) {
    int thread = (int)(intptr_t)argument;
    parts[thread] = 10 * rank + thread;
    MPI_Pready(thread, shared);
    return NULL;
}

/* Waits for a copy of `shared` while other threads bring about its end. */
static MPI_Status wait_for_threads(int count, void *(*work)(void *)) {
    pthread_t threads[THREADS];
    MPI_Request copy = shared;
    MPI_Status status;
    start_threads(threads, count, work);
    MPI_Wait(&copy, &status);
    join_threads(threads, count);
    return status;
}

int main(void) {
    pthread_t threads[THREADS];
    MPI_Request receive;
    int got[THREADS], cancelled;
    start(MPI_THREAD_MULTIPLE);
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(WORLD, &own[i]);
    start_threads(threads, THREADS, use_every_table);
    join_threads(threads, THREADS);

    if ((rank ^ 1) < size) {
        for (int i = 0; i < THREADS; i++) MPI_Comm_dup(MPI_COMM_SELF, &alone[i]);
        start_threads(threads, THREADS, join_partner);
        join_threads(threads, THREADS);
    }

    MPI_Grequest_start(NULL, NULL, NULL, NULL, &shared);
    wait_for_threads(1, complete);

    MPI_Irecv(got, 1, MPI_INT, MPI_ANY_SOURCE, 99, WORLD, &shared);
    MPI_Status status = wait_for_threads(1, cancel);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);

    MPI_Psend_init(parts, THREADS, 1, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &shared);
    MPI_Precv_init(got, 1, THREADS, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, &receive);
    MPI_Start(&receive);
    MPI_Start(&shared);
    wait_for_threads(THREADS, fill_partition);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    for (int i = 0; i < THREADS; i++) CHECK(got[i] == 10 * previous + i);
    return finish();
}
