/* Gives the engine each of its choices to make, and prints which optional system calls rank 1 made.
 *
 * The system calls that the first argument names fail as in a sandbox; from the window on, those of the second. */
#define _GNU_SOURCE
#include <errno.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { COLLAPSE = 25, LEN = 2 << 20, ROUNDS = 20 };

static const char *refused = "";
static _Atomic int copies, collapses;

static int is_refused(const char *name) { return strstr(refused, name) ? errno = EPERM : 0; }

ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long locals, const struct iovec *remote,
                         unsigned long remotes, unsigned long flags) {
    copies++;
    return is_refused(__func__) ? -1 : syscall(SYS_process_vm_readv, pid, local, locals, remote, remotes, flags);
}

ssize_t process_vm_writev(pid_t pid, const struct iovec *local, unsigned long locals, const struct iovec *remote,
                          unsigned long remotes, unsigned long flags) {
    copies++;
    return is_refused(__func__) ? -1 : syscall(SYS_process_vm_writev, pid, local, locals, remote, remotes, flags);
}

int madvise(void *address, size_t len, int advice) {
    collapses += advice == COLLAPSE;
    return advice == COLLAPSE && is_refused(__func__) ? -1 : syscall(SYS_madvise, address, len, advice);
}

int memfd_create(const char *name, unsigned flags) {
    return is_refused(__func__) ? -1 : syscall(SYS_memfd_create, name, flags);
}

/* Gets from the user's own memory are the other use of single copy. */
static void get(int rank, char *buffer) {
    MPI_Win window;
    MPI_Win_create(buffer, LEN, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    if (rank == 1) MPI_Get(buffer, LEN, MPI_BYTE, 0, 0, LEN, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

int main(int argc, char **argv) {
    int rank, sum, ranks[2], counts[] = {1, 1}, starts[] = {0, 1};
    char *buffer = aligned_alloc(LEN, LEN);
    if (argc > 1) refused = argv[1];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Alltoallv((int[]){rank, rank}, counts, starts, MPI_INT, ranks, counts, starts, MPI_INT, MPI_COMM_WORLD);
    if (sum != 1 || ranks[0] != 0 || ranks[1] != 1) return 1;
    for (int round = 0; round < 2 * ROUNDS; round++) {
        if (round % 2 == rank) {
            MPI_Send(memset(buffer, round, LEN), LEN, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer, LEN, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (buffer[0] != round || memcmp(buffer, buffer + 1, LEN - 1)) return 1;
        }
    }
    if (argc > 2) refused = argv[2];
    get(rank, memset(buffer, rank, LEN));
    if (buffer[0] != 0 || memcmp(buffer, buffer + 1, LEN - 1)) return 1;
    if (rank == 1) printf("%s%s", copies ? "single copy\n" : "", collapses ? "huge pages\n" : "");
    return MPI_Finalize();
}
