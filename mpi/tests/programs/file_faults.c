/* A disk that misbehaves: file_faults FOLDER local|remote|deadlock. It replaces the C library's calls on files. */
#define _GNU_SOURCE
#include "files.h"
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

enum { COUNT = 20000, LUSTRE = 0x0bd00bd0 };

static int is_remote, is_broken, is_slow, calls, values[COUNT];
/* The most bytes that one call moves, and the first offset for which there is no space. */
static size_t most = -1;
static off64_t full_at = 1 << 30;

static int failing(int cause) {
    errno = cause;
    return -1;
}

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset) {
    if (++calls % 5 == 0 && most < length) return failing(EINTR);
    if (offset >= full_at) return failing(ENOSPC);
    if (offset + (off64_t)length > full_at) length = full_at - offset;
    if (is_slow) usleep(1500000), is_slow = 0;
    return syscall(SYS_pwrite64, file, bytes, length < most ? length : most, offset);
}

ssize_t pread64(int file, void *bytes, size_t length, off64_t offset) {
    return is_broken ? failing(EIO) : syscall(SYS_pread64, file, bytes, length < most ? length : most, offset);
}

int fsync(int file) { return is_broken ? failing(EIO) : syscall(SYS_fsync, file); }

/* This is how the kernel refuses to fault in the pages of a mapped file. */
int madvise(void *start, size_t length, int advice) {
    return is_broken || full_at < 1 << 30 ? failing(EFAULT) : syscall(SYS_madvise, start, length, advice);
}

int fstatfs64(int file, struct statfs64 *facts) {
    int outcome = syscall(SYS_fstatfs, file, facts);
    if (is_remote) facts->f_type = LUSTRE;
    return outcome;
}

static MPI_File interleaved(const char *buffering) {
    MPI_File file = opened(SCRATCH);
    set_hint(file, "cb_nodes", "3");
    set_hint(file, "cb_buffer_size", "65536");
    set_hint(file, "romio_cb_write", buffering);
    set_hint(file, "romio_cb_read", buffering);
    interleave(file, MPI_INT, "native");
    return file;
}

static void short_calls_are_resumed(const char *buffering) {
    static int all[3 * COUNT], got[COUNT];
    MPI_File file = interleaved(buffering);
    most = 1001, calls = 0;
    OK(MPI_File_write_all(file, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at_all(file, 0, got, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    most = -1;
    CHECK(calls < COUNT / 50 && contents(all, sizeof all) == sizeof all && !memcmp(got, values, sizeof got));
    for (int i = 0; i < 3 * COUNT; i++) CHECK(all[i] == i);
    OK(MPI_File_close(&file));
}

static void one_rank_fails_all(const char *buffering) {
    static int got[COUNT];
    MPI_File file = interleaved(buffering);
    MPI_Request request;
    MPI_Status status;
    if (rank == 1) full_at = 100000;
    FAILS(MPI_ERR_NO_SPACE, "/" NAME, MPI_File_write_all, file, values, COUNT, MPI_INT, &status);
    OK(MPI_File_iwrite_at_all(file, 0, values, COUNT, MPI_INT, &request));
    FAILS(MPI_ERR_NO_SPACE, "/" NAME, MPI_Wait, &request, &status);
    full_at = 1 << 30;
    OK(MPI_File_write_all(file, values, COUNT, MPI_INT, &status));
    is_broken = rank == 2;
    FAILS(MPI_ERR_IO, rank == 2 ? "sync" : "rank 2", MPI_File_sync, file);
    FAILS(MPI_ERR_IO, "read", MPI_File_read_at_all, file, 0, got, COUNT, MPI_INT, &status);
    is_broken = 0;
    OK(MPI_File_read_at_all(file, 0, got, COUNT, MPI_INT, &status));
    CHECK(!memcmp(got, values, sizeof got));
    OK(MPI_File_close(&file));
}

/* All ranks wait inside MPI, for longer than it takes to find a deadlock. */
static void a_slow_disk_is_no_deadlock(void) {
    MPI_File file = opened(SCRATCH);
    MPI_Request request;
    is_slow = rank == 0;
    OK(MPI_File_iwrite_at_all(file, 4 * rank, &rank, 1, MPI_INT, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(!is_slow);
    OK(MPI_File_close(&file));
}

static void rank_0_alone_starts_a_collective(void) {
    MPI_File file;
    MPI_Request request = MPI_REQUEST_NULL;
    OK(MPI_File_open(WORLD, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    if (rank == 0) OK(MPI_File_iwrite_all(file, &rank, 1, MPI_INT, &request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 3 && chdir(argv[1]) == 0 && size == 3);
    if (!strcmp(argv[2], "deadlock")) rank_0_alone_starts_a_collective();
    is_remote = !strcmp(argv[2], "remote");
    for (int i = 0; i < COUNT; i++) values[i] = i * size + rank;
    short_calls_are_resumed("enable");
    one_rank_fails_all("enable");
    one_rank_fails_all("automatic");
    if (is_remote) short_calls_are_resumed("automatic");
    if (is_remote) a_slow_disk_is_no_deadlock();
    return finish();
}
