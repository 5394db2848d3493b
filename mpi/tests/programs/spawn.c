/* Spawning, with or without a launcher. A child's first argument says what it does. */
#include <unistd.h>

#include "check.h"

static char *self;

static MPI_Comm spawned(MPI_Comm comm, char *role, int count, MPI_Info info) {
    MPI_Comm children;
    char *arguments[] = {role, "two words", NULL};
    CHECK(MPI_Comm_spawn(self, arguments, count, info, 0, comm, &children, MPI_ERRCODES_IGNORE) == MPI_SUCCESS);
    return children;
}

/* Parents and children use a merged communicator for all sorts of calls. */
static void work_together(MPI_Comm inter, int is_child) {
    MPI_Comm all, half, crossed, shared;
    MPI_Win window;
    int me, total, sum, *counter, one = 1;
    MPI_Intercomm_merge(inter, is_child, &all);
    MPI_Comm_rank(all, &me);
    MPI_Comm_size(all, &total);
    CHECK(me == (is_child ? total - size + rank : rank));
    MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, all);
    CHECK(sum == total * (total - 1) / 2);

    MPI_Comm_split(all, me % 2, me, &half);
    MPI_Intercomm_create(half, 0, all, 1 - me % 2, 5, &crossed);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, crossed);
    CHECK(sum == (total + me % 2) / 2);

    const char *transport = getenv("RINGMESH_TRANSPORT");
    MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
    MPI_Comm_size(shared, &sum);
    CHECK(sum == (transport && !strcmp(transport, "tcp") ? 1 : total));

    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, all, &counter, &window);
    *counter = 0;
    MPI_Win_fence(0, window);
    MPI_Accumulate(&one, 1, MPI_INT, total - 1, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK(*counter == (me == total - 1 ? total : 0));
    MPI_Win_free(&window);
    MPI_Comm_free(&shared), MPI_Comm_free(&crossed), MPI_Comm_free(&half), MPI_Comm_free(&all);
}

/* Two worlds of children, which have never heard of each other, get an intercommunicator through their parents. */
static void introduce_siblings(void) {
    MPI_Comm first = spawned(WORLD, "first", 1, MPI_INFO_NULL), second = spawned(WORLD, "second", 2, MPI_INFO_NULL);
    MPI_Comm with_first, with_second, inter;
    MPI_Intercomm_merge(first, 0, &with_first);
    MPI_Intercomm_merge(second, 0, &with_second);
    MPI_Intercomm_create(with_first, 0, with_second, size, 9, &inter);
    MPI_Barrier(inter);
    MPI_Comm_disconnect(&inter);
}

static void be_sibling(MPI_Comm parent, int is_first) {
    MPI_Comm merged, inter;
    int word = 7, parents;
    MPI_Comm_remote_size(parent, &parents);
    MPI_Intercomm_merge(parent, 1, &merged);
    if (is_first) MPI_Intercomm_create(merged, 0, MPI_COMM_NULL, 0, 9, &inter);
    else MPI_Intercomm_create(WORLD, 0, merged, 0, 9, &inter);
    if (is_first) MPI_Ssend(&(int){42}, 1, MPI_INT, 1, 0, inter);
    if (!is_first && rank == 1) MPI_Recv(&word, 1, MPI_INT, parents, 0, inter, MPI_STATUS_IGNORE);
    CHECK(word == (!is_first && rank == 1 ? 42 : 7));
    MPI_Barrier(inter);
    MPI_Comm_disconnect(&inter);
}

static void obey_info_keys(void) {
    MPI_Info infos[2] = {MPI_INFO_NULL};
    MPI_Comm children;
    char *commands[] = {self, self}, *role[] = {"report", NULL}, **arguments[] = {role, role}, report[3][64];
    int counts[] = {1, 3}, codes[4];
    MPI_Info_create(&infos[1]);
    MPI_Info_set(infos[1], "wdir", "/dev");
    MPI_Info_set(infos[1], "soft", "0:9:2");
    MPI_Info_set(infos[1], "host", "localhost");
    MPI_Info_set(infos[1], "env", "COLOUR=red");
    MPI_Comm_spawn_multiple(2, commands, arguments, counts, infos, size - 1, WORLD, &children, codes);
    MPI_Allgather(NULL, 0, MPI_CHAR, report, 64, MPI_CHAR, children);
    CHECK(!strncmp(report[0], "0 none /", 8) && !strcmp(report[1], "1 red /dev") && !strcmp(report[2], report[1]));
    if (rank == size - 1) CHECK_INTS(codes, MPI_SUCCESS, MPI_SUCCESS, MPI_SUCCESS, MPI_ERR_SPAWN);
    MPI_Comm_disconnect(&children);
    MPI_Info_free(&infos[1]);
}

static void report(MPI_Comm parent) {
    char line[64] = "", directory[4096];
    int *number, found;
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &number, &found);
    snprintf(line, 64, "%d %.8s %.32s", *number, getenv("COLOUR") ? getenv("COLOUR") : "none", getcwd(directory, 4096));
    MPI_Allgather(line, 64, MPI_CHAR, NULL, 0, MPI_CHAR, parent);
}

static void refuse_what_cannot_start(void) {
    MPI_Comm children;
    int codes[2];
    char **none = MPI_ARGV_NULL;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_SPAWN, "./absent", MPI_Comm_spawn, "./absent", none, 2, MPI_INFO_NULL, 0, WORLD, &children, codes);
    CHECK(children == MPI_COMM_NULL && (rank || (codes[0] == MPI_ERR_SPAWN && codes[1] == MPI_ERR_SPAWN)));
    FAILS(MPI_ERR_SPAWN, "before it had joined", MPI_Comm_spawn, "true", none, 2, MPI_INFO_NULL, 0, WORLD, &children, codes);
    FAILS(rank ? MPI_ERR_SPAWN : MPI_ERR_ARG, "-1", MPI_Comm_spawn, self, none, -1, MPI_INFO_NULL, 0, WORLD, &children, codes);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static int be_child(MPI_Comm parent, int argc, char **argv) {
    const char *role = argv[1];
    if (!strcmp(role, "work")) {
        CHECK(argc == 3 && !strcmp(argv[2], "two words"));
        work_together(parent, 1);
    }
    if (!strcmp(role, "first") || !strcmp(role, "second")) be_sibling(parent, !strcmp(role, "first"));
    else if (!strcmp(role, "crash")) exit(9);
    else if (!strcmp(role, "stuck")) MPI_Recv(&argc, 1, MPI_INT, 0, 0, parent, MPI_STATUS_IGNORE);
    else if (strcmp(role, "leave")) {
        if (!strcmp(role, "report")) report(parent);
        MPI_Comm_disconnect(&parent);
        MPI_Comm_get_parent(&parent);
        CHECK(parent == MPI_COMM_NULL);
    }
    return MPI_Finalize();
}

int main(int argc, char **argv) {
    MPI_Comm other;
    self = argv[0];
    start(MPI_THREAD_SINGLE);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) return be_child(other, argc, argv);
    /* With an argument, the job must fail: the parents wait for a child in that role, or leave it waiting. */
    if (argc > 1) {
        other = spawned(WORLD, argv[1], 1, MPI_INFO_NULL);
        if (argc == 2) MPI_Recv(&argc, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
        return MPI_Finalize();
    }
    refuse_what_cannot_start();
    other = spawned(WORLD, "work", 3, MPI_INFO_NULL);
    work_together(other, 0);
    MPI_Comm_disconnect(&other);
    introduce_siblings();
    obey_info_keys();
    return finish();
}
