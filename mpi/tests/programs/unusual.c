/* Jobs that strain the diagnosis: unusual NAME. */
#include <fenv.h>
#include <linux/capability.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

#define IGNORE MPI_STATUS_IGNORE
enum { THREADS = 3 };

/* Each sends more than its credit before it receives, and the second rank never blocks. */
static void flood(void) {
    enum { MESSAGES = 700, COUNT = 2000 };
    int data[COUNT] = {0};
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Request request;
        data[0] = i;
        MPI_Isend(data, COUNT, MPI_INT, next, 0, WORLD, &request);
        for (int done = rank == 0; !done; usleep(done ? 0 : 1000)) MPI_Test(&request, &done, IGNORE);
        MPI_Wait(&request, IGNORE);
    }
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Recv(data, COUNT, MPI_INT, previous, 0, WORLD, IGNORE);
        CHECK(data[0] == i);
    }
}

/* The progress thread keeps the rounding that the process had at first. */
static void rounding(void) {
    fesetround(FE_UPWARD);
    for (int away = 0; away < 2; away++) {
        double own = rank ? 0x1p-60 : 1, sum;
        MPI_Request request;
        if (rank == 1) usleep(10000);
        MPI_Iallreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD, &request);
        if (away) usleep(50000);
        MPI_Wait(&request, IGNORE);
        CHECK(sum == 1 && fegetround() == FE_UPWARD);
    }
}

static MPI_Comm halves[THREADS], bridges[THREADS];

static void *join_halves(void *argument) {
    int own = (int)(size_t)argument, theirs;
    for (int round = 0; round < 30; round++) {
        MPI_Comm both;
        MPI_Intercomm_create(halves[own], 0, bridges[own], next, 0, &both);
        MPI_Sendrecv(&own, 1, MPI_INT, 0, 0, &theirs, 1, MPI_INT, 0, 0, both, IGNORE);
        CHECK(theirs == own);
        MPI_Comm_free(&both);
    }
    return NULL;
}

static void in_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)i);
    for (size_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void intercomms(void) {
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(MPI_COMM_SELF, &halves[i]), MPI_Comm_dup(WORLD, &bridges[i]);
    in_threads(join_halves);
}

static int query(void *state, MPI_Status *status) { return (void)state, (void)status, MPI_SUCCESS; }
static int release(void *state) { return (void)state, MPI_SUCCESS; }
static int cancel(void *state, int complete) { return (void)state, (void)complete, MPI_SUCCESS; }

static void freed_grequest(void) {
    MPI_Request request, freed;
    MPI_Grequest_start(query, release, cancel, NULL, &request);
    freed = request;
    MPI_Request_free(&request);
    for (int i = 0, done; i < 1000; i++) {
        MPI_Grequest_start(query, release, cancel, NULL, &request);
        MPI_Grequest_complete(request);
        MPI_Test(&request, &done, IGNORE);
        CHECK(done);
    }
    MPI_Grequest_complete(freed);
}

/* With a search of the queue for each, this would outlast the test's guard against hangs. */
static void cancel_many(void) {
    enum { COUNT = 150000 };
    static MPI_Request requests[COUNT];
    for (int i = 0; rank == 0 && i < COUNT; i++) MPI_Irecv(NULL, 0, MPI_INT, next, i % 3, WORLD, &requests[i]);
    for (int i = COUNT - 1; rank == 0 && i >= 0; i--) MPI_Cancel(&requests[i]);
    MPI_Waitall(rank == 0 ? COUNT : 0, requests, MPI_STATUSES_IGNORE);
}

static int count_release(void *count) { return ++*(int *)count, MPI_SUCCESS; }

/* The same for requests that are freed while they are pending. */
static void free_many(void) {
    enum { COUNT = 40000 };
    static MPI_Request requests[COUNT];
    int released = 0;
    for (int i = 0; i < COUNT; i++) {
        MPI_Grequest_start(query, count_release, cancel, &released, &requests[i]);
        MPI_Request_free(&(MPI_Request){requests[i]});
    }
    for (int i = 0; i < COUNT; i++) MPI_Grequest_complete(requests[i]), CHECK(released == i + 1);
}

/* Rank 0 makes no call until rank 1 has ended a send that only rank 0's progress thread can end. */
static void self_sends(void) {
    int pid = getpid(), number;
    sigset_t awaited;
    MPI_Request requests[4];
    MPI_Bcast(&pid, 1, MPI_INT, 0, WORLD);
    if (rank == 1) {
        usleep(50000);
        MPI_Ssend(NULL, 0, MPI_INT, 0, 0, WORLD);
        kill(pid, SIGUSR1);
        return;
    }
    sigemptyset(&awaited), sigaddset(&awaited, SIGUSR1), pthread_sigmask(SIG_BLOCK, &awaited, NULL);
    usleep(20000);
    MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &requests[3]);
    for (int i = 0; i < 3; i++) MPI_Isend(NULL, 0, MPI_INT, 0, 1, WORLD, &requests[i]);
    for (int i = 0; i < 3; i++) MPI_Recv(NULL, 0, MPI_INT, 0, 1, WORLD, IGNORE);
    sigwait(&awaited, &number);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

static void probe(int unused) { MPI_Iprobe(MPI_ANY_SOURCE, 9, WORLD, &unused, IGNORE); }

static void probe_and_add(void *left, void *right, int *count, MPI_Datatype *type) {
    (void)count, (void)type;
    probe(0);
    *(int *)right += *(int *)left;
}

static void call_in_op(void) {
    int sum = 1;
    MPI_Op op;
    MPI_Op_create(probe_and_add, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, WORLD);
    CHECK(sum == size);
}

/* The last rank of more than two finalizes only when all have heard that rank 1 will not. */
static void no_finalize(void) {
    MPI_Barrier(WORLD);
    if (rank == 1) exit(0);
    if (rank > 1 && rank == size - 1) usleep(800000);
}

static void receive_late(int unused) { MPI_Recv(&unused, 1, MPI_INT, 1, 1, WORLD, IGNORE); }

/* The signal interrupts a sleeping wait. The handler's own wait outlasts all the timers that could wake it by chance. */
static void wait_in_handler(void) {
    signal(SIGALRM, receive_late);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        ualarm(300000, 0);
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, IGNORE);
    } else {
        usleep(1500000);
        MPI_Send(NULL, 0, MPI_INT, 0, 1, WORLD), MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    }
}

/* Rank 0 makes a shared window as an ordinary user, while more descriptors are in flight than its limit allows. */
static int parking[2];
static void unpark(int unused) { (void)unused, close(parking[0]), close(parking[1]); }

static void descriptors_in_flight(void) {
    enum { LIMIT = 100, PARKED = 2 * LIMIT };
    int *memory;
    MPI_Win window;
    MPI_Barrier(WORLD);
    if (rank == 0) {
        union { struct cmsghdr header; char room[CMSG_SPACE(PARKED * sizeof(int))]; } rights = {.room = {0}};
        struct msghdr message = {.msg_control = &rights, .msg_controllen = sizeof rights};
        struct __user_cap_data_struct none[2] = {{0}};
        rights.header = (struct cmsghdr){CMSG_LEN(PARKED * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        CHECK(!socketpair(AF_UNIX, SOCK_DGRAM, 0, parking) && sendmsg(parking[0], &message, 0) == 0);
        CHECK(!syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, none));
        CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}));
        signal(SIGALRM, unpark), ualarm(200000, 0);
    }
    MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, WORLD, &memory, &window);
    MPI_Win_free(&window);
}

/* No rank sends what the one before polls for. One request of the first has ended, and the others' are no plain ones. */
static void polling_cycle(void) {
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int data, done, index;
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Isend(NULL, 0, MPI_INT, next, 1, WORLD, &requests[0]);
        MPI_Irecv(NULL, 0, MPI_INT, next, 0, WORLD, &requests[1]);
    } else {
        MPI_Precv_init(&data, 1, 1, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &requests[0]);
        MPI_Start(&requests[0]);
    }
    for (double end = MPI_Wtime() + 14; MPI_Wtime() < end; usleep(1000)) {
        if (rank == 0) MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
        else if (rank == 1) MPI_Testany(2, requests, &index, &done, IGNORE);
        else MPI_Parrived(requests[0], 0, &done);
    }
    exit(0);
}

/* Rank 1 sends from memory whose second half cannot be read. */
static void bad_buffer(void) {
    enum { BYTES = 1 << 20 };
    char *data = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (rank == 0) MPI_Recv(data, BYTES, MPI_BYTE, 1, 0, WORLD, IGNORE);
    else mprotect(data + BYTES / 2, BYTES / 2, PROT_NONE), MPI_Send(data, BYTES, MPI_BYTE, 0, 0, WORLD);
}

static void call_in_handler(void) {
    signal(SIGSEGV, probe);
    bad_buffer();
}

static void *enter_barrier(void *unused) { return MPI_Barrier(WORLD), unused; }

static void threads_in_barrier(void) {
    if (rank == 0) in_threads(enter_barrier);
    else pause();
}

#define NAMED(function) {#function, function}

static const struct {
    const char *name;
    void (*run)(void);
} jobs[] = {
    NAMED(flood), NAMED(rounding), NAMED(intercomms), NAMED(freed_grequest), NAMED(cancel_many), NAMED(self_sends),
    NAMED(call_in_op), NAMED(no_finalize), NAMED(bad_buffer), NAMED(call_in_handler), NAMED(threads_in_barrier),
    NAMED(wait_in_handler), NAMED(descriptors_in_flight), NAMED(polling_cycle), NAMED(free_many),
};

int main(int argc, char **argv) {
    start(MPI_THREAD_MULTIPLE);
    for (int i = 0; argc > 1 && i < LENGTH(jobs); i++) {
        if (strcmp(argv[1], jobs[i].name) == 0) return jobs[i].run(), finish();
    }
    return 2;
}
