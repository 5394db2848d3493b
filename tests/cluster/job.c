/* The MPI program of the cluster checks: job MODE [ARGUMENT]. A wrong result aborts it. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <mpi.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define EXPECT(condition) expect(condition, #condition, __LINE__)

static int world_rank;

static void expect(int holds, const char *condition, int line) {
    if (holds) return;
    fprintf(stderr, "rank %d, line %d: not %s\n", world_rank, line, condition);
    MPI_Abort(WORLD, 1);
}

/* Element i of what a rank contributes. */
static int value(int rank, int i) { return (rank + 1) * 1009 + i % 997; }

/* The sum of element i over the first so many ranks. */
static int sum(int ranks, int i) { return ranks * (ranks + 1) / 2 * 1009 + ranks * (i % 997); }

static int *contribution(int rank, int count) {
    int *values = malloc(count * sizeof *values);
    for (int i = 0; i < count; i++) values[i] = value(rank, i);
    return values;
}

static void reductions(MPI_Comm comm, int rank, int size, int count, const int *in, int *out) {
    MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, comm);
    for (int i = 0; i < count; i++) EXPECT(out[i] == sum(size, i));

    MPI_Request request;
    memcpy(out, in, count * sizeof *in);
    MPI_Iallreduce(MPI_IN_PLACE, out, count, MPI_INT, MPI_MAX, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) EXPECT(out[i] == value(size - 1, i));

    MPI_Reduce(in, out, count, MPI_INT, MPI_SUM, size / 2, comm);
    for (int i = 0; rank == size / 2 && i < count; i++) EXPECT(out[i] == sum(size, i));
    MPI_Reduce_scatter_block(in, out, count, MPI_INT, MPI_SUM, comm);
    for (int i = 0; i < count; i++) EXPECT(out[i] == sum(size, rank * count + i));
    MPI_Scan(in, out, count, MPI_INT, MPI_SUM, comm);
    for (int i = 0; i < count; i++) EXPECT(out[i] == sum(rank + 1, i));
    MPI_Exscan(in, out, count, MPI_INT, MPI_SUM, comm);
    for (int i = 0; rank > 0 && i < count; i++) EXPECT(out[i] == sum(rank, i));
}

static void movements(MPI_Comm comm, int rank, int size, int count, const int *in, int *out) {
    int root = size - 1, all = size * count;
    memcpy(out, in, count * sizeof *in);
    MPI_Bcast(out, count, MPI_INT, root, comm);
    for (int i = 0; i < count; i++) EXPECT(out[i] == value(root, i));
    MPI_Gather(in, count, MPI_INT, out, count, MPI_INT, root, comm);
    for (int i = 0; rank == root && i < all; i++) EXPECT(out[i] == value(i / count, i % count));
    MPI_Scatter(in, count, MPI_INT, out, count, MPI_INT, root, comm);
    for (int i = 0; i < count; i++) EXPECT(out[i] == value(root, rank * count + i));
    MPI_Alltoall(in, count, MPI_INT, out, count, MPI_INT, comm);
    for (int i = 0; i < all; i++) EXPECT(out[i] == value(i / count, rank * count + i % count));
    MPI_Allgather(in, count, MPI_INT, out, count, MPI_INT, comm);
    for (int i = 0; i < all; i++) EXPECT(out[i] == value(i / count, i % count));
    MPI_Barrier(comm);
}

/* Rank r has a block of r + 1 elements. */
static void uneven_blocks(MPI_Comm comm, int rank, int size) {
    int counts[size], starts[size], own[size], places[size];
    for (int r = 0; r < size; r++)
        counts[r] = r + 1, starts[r] = r * (r + 1) / 2, own[r] = rank + 1, places[r] = r * (rank + 1);
    int *in = contribution(rank, size * size), *out = calloc(size * size, sizeof *out);

    MPI_Gatherv(in, rank + 1, MPI_INT, out, counts, starts, MPI_INT, 0, comm);
    for (int r = 0; rank == 0 && r < size; r++) EXPECT(out[starts[r] + r] == value(r, r));
    MPI_Scatterv(in, counts, starts, MPI_INT, out, rank + 1, MPI_INT, 0, comm);
    EXPECT(out[rank] == value(0, starts[rank] + rank));
    MPI_Reduce_scatter(in, out, counts, MPI_INT, MPI_SUM, comm);
    EXPECT(out[rank] == sum(size, starts[rank] + rank));
    MPI_Alltoallv(in, counts, starts, MPI_INT, out, own, places, MPI_INT, comm);
    for (int r = 0; r < size; r++) EXPECT(out[places[r] + rank] == value(r, starts[rank] + rank));
    MPI_Allgatherv(in, rank + 1, MPI_INT, out, counts, starts, MPI_INT, comm);
    for (int r = 0; r < size; r++) EXPECT(out[starts[r] + r] == value(r, r));
    free(in), free(out);
}

/* Every third int goes round the ring into every second one, and padded structs are broadcast. */
static void derived_types(MPI_Comm comm, int rank, int size, int count) {
    int *in = contribution(rank, 3 * count), *out = calloc(2 * count, sizeof *out), left = (rank + size - 1) % size;
    MPI_Datatype thirds, seconds, item;
    MPI_Type_vector(count, 1, 3, MPI_INT, &thirds);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &seconds);
    MPI_Type_commit(&thirds), MPI_Type_commit(&seconds);
    MPI_Sendrecv(in, 1, thirds, (rank + 1) % size, 0, out, count, seconds, left, 0, comm, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) EXPECT(out[2 * i] == value(left, 3 * i) && out[2 * i + 1] == 0);

    struct item { double weight; int local; char mark; } *items = malloc(count * sizeof *items);
    MPI_Aint offsets[] = {offsetof(struct item, weight), offsetof(struct item, mark)};
    MPI_Type_create_struct(2, (int[]){1, 1}, offsets, (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR}, &item);
    MPI_Type_commit(&item);
    for (int i = 0; i < count; i++) items[i] = (struct item){value(rank, i), rank, 'a' + rank % 26};
    MPI_Bcast(items, count, item, 0, comm);
    for (int i = 0; i < count; i++) EXPECT(items[i].weight == value(0, i) && items[i].local == rank && items[i].mark == 'a');
    MPI_Type_free(&thirds), MPI_Type_free(&seconds), MPI_Type_free(&item);
    free(in), free(out), free(items);
}

static void everything(MPI_Comm comm) {
    int rank, size, counts[] = {1, 1000, 100003};
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int k = 0; k < 3; k++) {
        int *in = contribution(rank, size * counts[k]), *out = calloc(size * counts[k], sizeof *out);
        reductions(comm, rank, size, counts[k], in, out);
        movements(comm, rank, size, counts[k], in, out);
        derived_types(comm, rank, size, counts[k]);
        free(in), free(out);
    }
    uneven_blocks(comm, rank, size);
}

static void allreduce(int size, int count) {
    int *values = contribution(world_rank, count);
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < count; i++) EXPECT(values[i] == sum(size, i));
    free(values);
}

/* Reduces until the file exists. With errors returned, a failed call ends the loop instead of the job. */
static void loop(int size, const char *stop_file) {
    allreduce(size, 1000);
    printf("ready %d %d\n", world_rank, getpid());
    for (int stop = 0; !stop; usleep(2000)) {
        stop = access(stop_file, F_OK) == 0;
        if (MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_MAX, WORLD) != MPI_SUCCESS) {
            printf("survived\n");
            exit(0);
        }
    }
    allreduce(size, 1000);
}

/* All ranks send straight to the first. */
static void gather(int size) {
    int all[size], counts[size], places[size];
    for (int i = 0; i < size; i++) counts[i] = 1, places[i] = i;
    MPI_Gatherv(&world_rank, 1, MPI_INT, all, counts, places, MPI_INT, 0, WORLD);
    for (int i = 0; world_rank == 0 && i < size; i++) EXPECT(all[i] == i);
}

/* Every rank sends to every other, all at once. */
static void pairs(int size, int count) {
    int *own = contribution(world_rank, count), *all = calloc(size, count * sizeof *all);
    MPI_Request requests[2 * size];
    for (int peer = 0; peer < size; peer++) {
        MPI_Irecv(all + peer * count, count, MPI_INT, peer, 0, WORLD, &requests[peer]);
        MPI_Isend(own, count, MPI_INT, peer, 0, WORLD, &requests[size + peer]);
    }
    MPI_Waitall(2 * size, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < size * count; i++) EXPECT(all[i] == value(i / count, i % count));
}

/* The last rank stays away from an allreduce until the file exists. */
static void straggle(int size, const char *stop_file) {
    MPI_Barrier(WORLD);
    printf("ready %d %d\n", world_rank, getpid());
    while (world_rank == size - 1 && access(stop_file, F_OK) != 0) usleep(50000);
    allreduce(size, 1000);
}

/* As the default profiles of container runtimes do. */
static void forbid_reading_other_processes(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules})) abort();
}

static long peak_kib(void) {
    char line[256];
    long peak = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &peak);
    fclose(status);
    return peak;
}

/* The last rank fails in one of several ways, while the others wait for it. */
static __attribute__((noinline)) void go_wrong(const char *how, int *volatile nowhere) {
    if (!strcmp(how, "heap")) {
        char *volatile twice = malloc(2000), *volatile guard = malloc(2000);
        free(twice), free(twice), free(guard);
    } else if (!strcmp(how, "fork")) {
        if (fork() == 0) close(0), close(1), close(2), sleep(60);
        _exit(3);
    } else if (!strcmp(how, "stack")) {
        volatile char room[4096] = {1};
        if (room[0]) go_wrong(how, nowhere);
        room[1] = room[0];
    }
    *nowhere = 1;
}

static volatile sig_atomic_t warnings, terminations;
static void count_signal(int number) { *(number == SIGTERM ? &terminations : &warnings) += 1; }
static void own_handler(int number) { _exit(42); }

/* Counts SIGUSR1 until SIGTERM comes, and then takes 2 s to save its work. */
static void checkpoint(void) {
    signal(SIGUSR1, count_signal), signal(SIGTERM, count_signal);
    printf("ready %d %d\n", world_rank, getpid());
    while (!terminations) usleep(10000);
    for (int tick = 0; tick < 200; tick++) usleep(10000);
    FILE *saved = fopen("saved", "a");
    fprintf(saved, "%d warnings\n", warnings);
    fclose(saved);
}

/* The size of this rank's part, by a unit of the host or by the largest that divides the ranks. */
static void hardware_split(const char *unit) {
    MPI_Info info;
    MPI_Comm part;
    int size = 0;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", unit);
    MPI_Comm_split_type(WORLD, strcmp(unit, "any") ? MPI_COMM_TYPE_HW_GUIDED : MPI_COMM_TYPE_HW_UNGUIDED, 0, info, &part);
    if (part != MPI_COMM_NULL) MPI_Comm_size(part, &size);
    printf("part of %d\n", size);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "", *argument = argc > 2 ? argv[2] : "1";
    int size;
    if (!strcmp(mode, "sandboxed")) forbid_reading_other_processes();
    if (!strcmp(argument, "handled")) signal(SIGSEGV, own_handler);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &world_rank);
    MPI_Comm_size(WORLD, &size);

    if (!strcmp(mode, "everything")) {
        MPI_Comm half;
        everything(WORLD);
        MPI_Comm_split(WORLD, world_rank % 2, -world_rank, &half);
        everything(half);
        MPI_Comm_free(&half);
    } else if (!strcmp(mode, "allreduce")) {
        allreduce(size, atoi(argument));
    } else if (!strcmp(mode, "sandboxed")) {
        int count = atoi(argument), *values = contribution(world_rank, count);
        if (world_rank == 0) MPI_Send(values, count, MPI_INT, 1, 0, WORLD);
        if (world_rank == 1) MPI_Recv(values, count, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; world_rank < 2 && i < count; i++) EXPECT(values[i] == value(0, i));
    } else if (!strcmp(mode, "loop") || !strcmp(mode, "survive")) {
        if (!strcmp(mode, "survive")) MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        loop(size, argument);
    } else if (!strcmp(mode, "crash")) {
        MPI_Barrier(WORLD);
        if (world_rank == size - 1) go_wrong(argument, NULL);
        MPI_Barrier(WORLD);
    } else if (!strcmp(mode, "checkpoint")) {
        checkpoint();
    } else if (!strcmp(mode, "split")) {
        hardware_split(argument);
    } else if (!strcmp(mode, "gather")) {
        gather(size);
    } else if (!strcmp(mode, "pairs")) {
        pairs(size, atoi(argument));
    } else if (!strcmp(mode, "late")) {
        printf("ready %d %d\n", world_rank, getpid());
        while (access("go", F_OK) != 0) usleep(2000);
        pairs(size, atoi(argument));
    } else if (!strcmp(mode, "straggle")) {
        straggle(size, argument);
    } else {
        EXPECT(!strcmp(mode, "exit"));
        _exit(atoi(argument));
    }

    MPI_Finalize();
    printf("ok %d of %d, %ld KiB\n", world_rank, size, peak_kib());
}
