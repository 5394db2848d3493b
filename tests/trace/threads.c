/* Two threads of each rank make calls that overlap: one waits for the messages that the other sends. */
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

enum { MESSAGES = 5 };

static void *receive_all(void *unused) {
    for (int i = 0, value; i < MESSAGES; i++) MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

int main(void) {
    int provided, rank;
    pthread_t receiver;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pthread_create(&receiver, NULL, receive_all, NULL);
    for (int i = 0; i < MESSAGES; i++, usleep(1000)) MPI_Send(&i, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    pthread_join(receiver, NULL);
    return MPI_Finalize();
}
