/* Rank 2 stalls, or with an argument dies, in the middle of a put: half of its buffer cannot be read. Meanwhile the
 * target, a rank on TCP and one on shared memory all want the same line. */
#include "check.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static char *pages;
static long page;
static int dies;
static volatile int *flag;

static void on_fault(int signal) {
    (void)signal;
    *flag = 1;
    usleep(300 * 1000);
    if (dies) _exit(9);
    mprotect(pages + page, page, PROT_READ);
}

int main(int argc, char **argv) {
    (void)argv;
    dies = argc > 1;
    if (atoi(getenv("RINGMESH_RANK")) == 1) setenv("RINGMESH_TRANSPORT", "tcp", 1);
    start(MPI_THREAD_SINGLE);
    MPI_Info info;
    MPI_Win win, flags;
    MPI_Aint bytes;
    void *own;
    int unit;
    MPI_Win_allocate_shared(sizeof *flag, 1, MPI_INFO_NULL, WORLD, &own, &flags);
    MPI_Win_shared_query(flags, 0, &bytes, &unit, &flag);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpix_reservations", "true");
    MPI_Win_allocate(128, 1, info, WORLD, &own, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    MPI_Barrier(WORLD);

    int64_t line[16], one = 1;
    if (rank == 2) {
        page = sysconf(_SC_PAGESIZE);
        pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        int64_t *source = (int64_t *)(pages + page) - 8;
        for (int i = 0; i < 16; i++) source[i] = 100;
        mprotect(pages + page, page, PROT_NONE);
        signal(SIGSEGV, on_fault);
        MPI_Put(source, 16, MPI_INT64_T, 0, 0, 16, MPI_INT64_T, win);
    } else {
        while (!*flag) usleep(1000);
        MPIX_Reservation reservation;
        int code = MPI_Accumulate(&one, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, MPI_SUM, win);
        if (!code) code = MPIX_Load_linked(line, sizeof line, 0, 0, win, &reservation);
        if (dies) {
            CHECK(code == MPI_ERR_PROC_ABORTED && MPI_Win_free(&win) == MPI_SUCCESS);
            printf("freed\n");
            MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
            MPI_Finalize();
            return 0;
        }
        CHECK(code == MPI_SUCCESS && line[0] > 100 && line[1] == 100 && line[15] == 100);
    }
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    CHECK(rank != 0 || *(int64_t *)own == 100 + size - 1);
    MPI_Win_free(&win);
    MPI_Win_free(&flags);
    return finish();
}
