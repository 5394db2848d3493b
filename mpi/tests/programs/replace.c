/* replace SEED: ranks are killed at random moments, and the others spawn replacements. It needs --keep-going.
 *
 * Replacements are killed too, even before they have joined. One rank of the first world never is. */
#include <signal.h>
#include <time.h>

#include "check.h"

enum { STEPS = 30, MOST_SPAWNS_WITH_KILLS = 4, LONGEST = 40000 };

/* All ranks hold it, and a replacement gets it from the one that is furthest. */
static struct { long step, sum, spawns; } state;
static int full_size;
static char *program, *seed;
static timer_t killer;

static void kill_within(long microseconds) {
    timer_settime(killer, 0, &(struct itimerspec){.it_value.tv_nsec = microseconds ? 1 + random() % microseconds * 1000 : 0}, NULL);
}

/* Passes a message round a ring, and adds up a word from each rank. */
static int step(MPI_Comm comm) {
    static long out[LONGEST], in[LONGEST];
    int count = state.step % 8 ? 1 + state.step % 8 * 50 : LONGEST, from = (rank + size - 1) % size, to = (rank + 1) % size;
    for (int i = 0; i < count; i++) out[i] = state.step * i + rank;
    if (MPI_Sendrecv(out, count, MPI_LONG, to, 0, in, count, MPI_LONG, from, 0, comm, MPI_STATUS_IGNORE)) return 0;
    for (int i = 0; i < count; i++) CHECK(in[i] == state.step * i + from);
    long own = state.step + rank, sum;
    if (MPI_Allreduce(&own, &sum, 1, MPI_LONG, MPI_SUM, comm)) return 0;
    state.step++, state.sum += sum;
    return 1;
}

/* Works until some rank has been replaced and all steps are done. False if a call fails. */
static int work(MPI_Comm comm) {
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    struct { long step; int rank; } furthest = {state.step + state.spawns, rank};
    __typeof__(state) copy = state;
    if (size < full_size || MPI_Allreduce(MPI_IN_PLACE, &furthest, 1, MPI_LONG_INT, MPI_MAXLOC, comm)) return 0;
    if (MPI_Bcast(&copy, 3, MPI_LONG, furthest.rank, comm)) return 0;
    state = copy;
    while (state.step < STEPS || !state.spawns)
        if (!step(comm)) return 0;
    kill_within(0);
    return 1;
}

static MPI_Comm shrunk(MPI_Comm comm) {
    MPI_Comm smaller;
    MPIX_Comm_shrink(comm, &smaller);
    MPI_Comm_free(&comm);
    return smaller;
}

/* One communicator of who is left of both groups; MPI_COMM_NULL if all of the other have died. */
static MPI_Comm merged(MPI_Comm inter, int is_child) {
    for (; inter != MPI_COMM_NULL; inter = shrunk(inter)) {
        MPI_Comm all = MPI_COMM_NULL;
        MPI_Intercomm_merge(inter, is_child, &all);
        int is_whole = MPIX_Comm_agree(inter, &(int){1}) == MPI_SUCCESS;
        if (is_whole) return MPI_Comm_free(&inter), all;
        if (all != MPI_COMM_NULL) MPI_Comm_free(&all);
    }
    return MPI_COMM_NULL;
}

static MPI_Comm refilled(MPI_Comm comm) {
    MPI_Comm children;
    char sizes[32], spawns[32], *arguments[] = {seed, sizes, spawns, NULL};
    MPI_Comm_size(comm, &size);
    sprintf(sizes, "%d", full_size), sprintf(spawns, "%ld", ++state.spawns);
    if (size == full_size) return comm;
    if (MPI_Comm_spawn(program, arguments, full_size - size, MPI_INFO_NULL, 0, comm, &children, MPI_ERRCODES_IGNORE)) return comm;
    MPI_Comm all = merged(children, 0);
    return all == MPI_COMM_NULL ? comm : (MPI_Comm_free(&comm), all);
}

int main(int argc, char **argv) {
    MPI_Comm comm;
    CHECK(argc == 2 || argc == 4);
    program = argv[0], seed = argv[1];
    int spawns = argc == 4 ? atoi(argv[3]) : 0;
    srandom(atoi(seed) * 10000 + spawns * 100 + atoi(getenv("RINGMESH_RANK")));
    CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &killer) == 0);
    if (spawns && spawns <= MOST_SPAWNS_WITH_KILLS && random() % 3 == 0) kill_within(20000);
    start(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_get_parent(&comm);
    if (comm == MPI_COMM_NULL) {
        int spared = atoi(seed) % size;
        full_size = size;
        MPI_Comm_dup(WORLD, &comm);
        if (rank == (spared + 1) % size || (rank != spared && random() % 2)) kill_within(random() % 2 ? 2000 : 40000);
    } else {
        full_size = atoi(argv[2]);
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        comm = merged(comm, 1);
    }
    for (;;) {
        int is_done = work(comm);
        if (!is_done) MPIX_Comm_revoke(comm);
        if (MPIX_Comm_agree(comm, &is_done) == MPI_SUCCESS && is_done) break;
        comm = refilled(shrunk(comm));
    }
    CHECK(size == full_size && state.sum == size * state.step * (state.step - 1) / 2 + state.step * size * (size - 1) / 2);
    return finish();
}
