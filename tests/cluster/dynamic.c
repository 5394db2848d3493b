/* The MPI program of dynamic.py: job spawn COUNT [HOSTS] | job accept | job connect | job.
 *
 * All who have met reduce until the file `stop` exists. After a death they spawn up to their former number again. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static MPI_Comm merged(MPI_Comm inter, int high) {
    MPI_Comm all;
    MPI_Intercomm_merge(inter, high, &all);
    return all;
}

static MPI_Comm grown(MPI_Comm comm, char *program, int count, const char *hosts) {
    MPI_Comm children;
    MPI_Info info;
    MPI_Info_create(&info);
    if (hosts) MPI_Info_set(info, "host", hosts);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_spawn(program, MPI_ARGV_NULL, count, info, 0, comm, &children, MPI_ERRCODES_IGNORE);
    return merged(children, 0);
}

/* The port's name goes through the file `port`. */
static MPI_Comm met(int accepts) {
    MPI_Comm inter;
    int rank;
    char name[MPI_MAX_PORT_NAME] = "";
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (accepts && rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, name);
        if (symlink(name, "port")) abort();
    }
    while (!accepts && readlink("port", name, sizeof name - 1) < 0) usleep(2000);
    (accepts ? MPI_Comm_accept : MPI_Comm_connect)(name, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
    return merged(inter, !accepts);
}

/* Rank 0 prints "ready", and each rank's process id and host. False if a call fails. */
static int work(MPI_Comm comm, int size) {
    char own[100], all[size][100], host[64];
    int rank;
    MPI_Comm_rank(comm, &rank);
    gethostname(host, sizeof host);
    snprintf(own, sizeof own, " %d@%s", getpid(), host);
    if (MPI_Alltoall(MPI_IN_PLACE, 0, MPI_CHAR, all, 100, MPI_CHAR, comm)) return 0;
    if (MPI_Allgather(own, 100, MPI_CHAR, all, 100, MPI_CHAR, comm)) return 0;
    for (int i = 0; rank == 0 && i < size; i++) printf("%s%s%s", i ? "" : "ready", all[i], i == size - 1 ? "\n" : "");
    fflush(stdout);
    for (int sums[2] = {0}; !sums[0]; usleep(2000)) {
        if (MPI_Allreduce((int[]){!access("stop", F_OK), rank}, sums, 2, MPI_INT, MPI_SUM, comm)) return 0;
        if (sums[1] != size * (size - 1) / 2) abort();
    }
    return 1;
}

int main(int argc, char **argv) {
    MPI_Comm comm;
    int size, left;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&comm);
    if (comm != MPI_COMM_NULL) comm = merged(comm, 1);
    else if (argc == 1) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    else if (argc == 2) comm = met(!strcmp(argv[1], "accept"));
    else comm = grown(MPI_COMM_WORLD, argv[0], atoi(argv[2]), argv[3]);
    MPI_Comm_size(comm, &size);
    for (;;) {
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        int is_done = work(comm, size);
        if (!is_done) MPIX_Comm_revoke(comm);
        if (MPIX_Comm_agree(comm, &is_done) == MPI_SUCCESS && is_done) return MPI_Finalize();
        MPIX_Comm_shrink(comm, &comm);
        MPI_Comm_size(comm, &left);
        comm = grown(comm, argv[0], size - left, NULL);
    }
}
