/* The calls that bench/cost-of-job-size counts. Ranks 0 and 1 run under callgrind, and have a link to every other rank.
 *
 * They take turns through two named pipes, so a message has arrived before its receive, and no count holds a wait. */
#include <fcntl.h>
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum { BATCHES = 9, LONGEST = 4096, UNSENT_TAG = 1 };

#define COUNTED(call) do { CALLGRIND_TOGGLE_COLLECT; call; CALLGRIND_TOGGLE_COLLECT; } while (0)

static int rank, own_pipe, peers_pipe, calls;
static char buffer[LONGEST];

static void pass_turn(void) {
    if (write(peers_pipe, buffer, 1) != 1) MPI_Abort(MPI_COMM_WORLD, 1);
}

static void await_turn(void) {
    if (read(own_pipe, buffer, 1) != 1) MPI_Abort(MPI_COMM_WORLD, 1);
}

static void ping_pong(const char *name, int bytes, int source, int tag) {
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int half = 0; half < 2 * calls; half++) {
            if (half % 2 == rank) {
                COUNTED(MPI_Send(buffer, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD));
                pass_turn();
            } else {
                await_turn();
                COUNTED(MPI_Recv(buffer, bytes, MPI_BYTE, source, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
            }
        }
        CALLGRIND_DUMP_STATS_AT(name);
    }
}

static void test_in_vain(const char *name, int source) {
    MPI_Request request;
    int is_done = 0;
    MPI_Irecv(buffer, 1, MPI_BYTE, source, UNSENT_TAG, MPI_COMM_WORLD, &request);
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int call = 0; call < calls; call++) COUNTED(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE));
        CALLGRIND_DUMP_STATS_AT(name);
    }
    if (is_done) MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* usage: job-size CALLS_IN_A_BATCH PIPE_OF_RANK_0 PIPE_OF_RANK_1 */
int main(int argc, char **argv) {
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank >= 2) {
        for (int to = 0; to < 2; to++) MPI_Send(buffer, 8, MPI_BYTE, to, 0, MPI_COMM_WORLD);
    } else {
        calls = atoi(argv[1]), own_pipe = open(argv[2 + rank], O_RDWR), peers_pipe = open(argv[3 - rank], O_RDWR);
        for (int from = 2; from < size; from++) MPI_Recv(buffer, 8, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        pass_turn(), await_turn();
        ping_pong("Send and receive, 8 B", 8, 1 - rank, 0);
        ping_pong("Send and receive, 4 KiB", LONGEST, 1 - rank, 0);
        ping_pong("Send and wildcard receive, 8 B", 8, MPI_ANY_SOURCE, MPI_ANY_TAG);
        test_in_vain("Test of a pending receive", 1 - rank);
        test_in_vain("Test of a pending wildcard receive", MPI_ANY_SOURCE);
    }
    return MPI_Finalize();
}
