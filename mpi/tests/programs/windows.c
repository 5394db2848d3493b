/* One-sided communication on every flavour of window, with its errors and the MPIX_ reservations. */
#include "check.h"

#define GIVES(class, call) CHECK((call) == (class))
enum { BYTES = 512, ROUNDS = 1000 };

struct window {
    MPI_Win win;
    void *own;
    /* The displacement of each rank's first byte. The unit is 1. */
    MPI_Aint at[8];
};

static struct window open_window(int flavor, int reservations) {
    static _Alignas(16) char memory[BYTES];
    struct window w = {.own = memory};
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpix_reservations", reservations ? "true" : "false");
    if (flavor == MPI_WIN_FLAVOR_CREATE) MPI_Win_create(memory, BYTES, 1, info, WORLD, &w.win);
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) MPI_Win_allocate(BYTES, 1, info, WORLD, &w.own, &w.win);
    if (flavor == MPI_WIN_FLAVOR_SHARED) MPI_Win_allocate_shared(BYTES, 1, info, WORLD, &w.own, &w.win);
    if (flavor == MPI_WIN_FLAVOR_DYNAMIC) {
        MPI_Win_create_dynamic(info, WORLD, &w.win);
        MPI_Win_attach(w.win, memory, BYTES);
        MPI_Get_address(memory, &w.at[rank]);
    }
    MPI_Info_free(&info);
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    memset(w.own, 0, BYTES);
    MPI_Allgather(MPI_IN_PLACE, 1, MPI_AINT, w.at, 1, MPI_AINT, WORLD);
    int *found, flag;
    MPI_Win_get_attr(w.win, MPI_WIN_CREATE_FLAVOR, &found, &flag);
    CHECK(flag && *found == flavor);
    return w;
}

static void fences(struct window w) {
    MPI_Datatype odd;
    MPI_Type_vector(3, 1, 2, MPI_INT, &odd);
    MPI_Type_commit(&odd);
    int got[5] = {-1, -1, -1, -1, -1}, sent[3] = {rank, 2, 3};
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w.win);
    MPI_Put(sent, 3, MPI_INT, next, w.at[next] + 4, 1, odd, w.win);
    MPI_Win_fence(0, w.win);
    CHECK_INTS(w.own, 0, previous, 0, 2, 0, 3);
    MPI_Get(got, 1, odd, next, w.at[next] + 12, 3, MPI_INT, w.win);
    CHECK(MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win) == MPI_SUCCESS);
    CHECK_INTS(got, 2, -1, 0, -1, 3);
    MPI_Type_free(&odd);
}

static void chosen_ranks(struct window w) {
    MPI_Group all, origin, target;
    MPI_Win_get_group(w.win, &all);
    MPI_Group_incl(all, 1, &previous, &origin);
    MPI_Group_incl(all, 1, &next, &target);
    /* An accumulate may be misaligned. */
    int one = 1, sum, done = 0;
    for (int round = 0; round < 3; round++) {
        MPI_Win_post(origin, 0, w.win);
        MPI_Win_start(target, 0, w.win);
        MPI_Accumulate(&one, 1, MPI_INT, next, w.at[next] + 33, 1, MPI_INT, MPI_SUM, w.win);
        MPI_Win_complete(w.win);
        if (round < 2) MPI_Win_wait(w.win);
        while (round == 2 && !done) MPI_Win_test(w.win, &done);
        memcpy(&sum, (char *)w.own + 33, sizeof sum);
        CHECK(sum == round + 1);
    }
}

static void pairs_and_requests(struct window w) {
    struct pair {
        short value;
        int index;
    } first[2] = {{3, 0}, {4, 0}}, second[2] = {{5, 1}, {2, 1}}, old[2], now[2];
    MPI_Request requests[3];
    MPI_Aint at = w.at[next] + 64;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, w.win);
    MPI_Raccumulate(first, 2, MPI_SHORT_INT, next, at, 2, MPI_SHORT_INT, MPI_REPLACE, w.win, &requests[0]);
    MPI_Rget_accumulate(second, 2, MPI_SHORT_INT, old, 2, MPI_SHORT_INT, next, at, 2, MPI_SHORT_INT, MPI_MAXLOC, w.win,
                        &requests[1]);
    MPI_Rget(now, 2, MPI_SHORT_INT, next, at, 2, MPI_SHORT_INT, w.win, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK(old[0].value == 3 && old[1].value == 4 && old[0].index == 0);
    CHECK(now[0].value == 5 && now[0].index == 1 && now[1].value == 4 && now[1].index == 0);
    MPI_Win_unlock(next, w.win);
    MPI_Barrier(WORLD);
}

static void counter(struct window w) {
    static int64_t fetched[8 * ROUNDS];
    static char seen[16 * ROUNDS];
    int64_t one = 1, total;
    MPI_Win_lock_all(0, w.win);
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Fetch_and_op(&one, &fetched[rank * ROUNDS + i], MPI_INT64_T, 0, w.at[0] + 128, MPI_SUM, w.win);
        MPI_Accumulate(&one, 1, MPI_INT64_T, 0, w.at[0] + 128, 1, MPI_INT64_T, MPI_SUM, w.win);
    }
    MPI_Win_flush(0, w.win);
    MPI_Allgather(MPI_IN_PLACE, ROUNDS, MPI_INT64_T, fetched, ROUNDS, MPI_INT64_T, WORLD);
    memset(seen, 0, sizeof seen);
    for (int i = 0; i < size * ROUNDS; i++) CHECK(fetched[i] < 2 * size * ROUNDS && !seen[fetched[i]]++);
    MPI_Fetch_and_op(NULL, &total, MPI_INT64_T, 0, w.at[0] + 128, MPI_NO_OP, w.win);
    MPI_Win_unlock_all(w.win);
    CHECK(total == 2 * size * ROUNDS);
    MPI_Barrier(WORLD);
}

static void errors(struct window w, int flavor) {
    char before[BYTES];
    memcpy(before, w.own, BYTES);
    MPI_Barrier(WORLD);
    int64_t values[2] = {7, 7}, old;
    MPI_Aint at = w.at[next];
    MPIX_Reservation reservation;
    GIVES(MPI_ERR_RMA_SYNC, MPI_Put(values, 1, MPI_INT64_T, next, at, 1, MPI_INT64_T, w.win));
    GIVES(MPI_ERR_RMA_SYNC, MPI_Win_unlock(next, w.win));
    GIVES(MPI_ERR_RMA_SYNC, MPI_Win_complete(w.win));
    GIVES(MPI_ERR_RMA_SYNC, MPI_Win_wait(w.win));
    GIVES(MPI_ERR_LOCKTYPE, MPI_Win_lock(0, next, 0, w.win));
    GIVES(MPI_ERR_ASSERT, MPI_Win_lock_all(1, w.win));
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, w.win);
    GIVES(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, next, 0, w.win));
    GIVES(MPI_ERR_RMA_SYNC, MPI_Win_fence(0, w.win));
    GIVES(MPI_ERR_RMA_SYNC, MPI_Win_free(&w.win));
    GIVES(MPI_ERR_RANK, MPI_Get(values, 1, MPI_INT64_T, size, at, 1, MPI_INT64_T, w.win));
    GIVES(MPI_ERR_TRUNCATE, MPI_Put(values, 2, MPI_INT64_T, next, at, 1, MPI_INT64_T, w.win));
    GIVES(MPI_ERR_TRUNCATE, MPI_Get(values, 1, MPI_INT64_T, next, at, 2, MPI_INT64_T, w.win));
    GIVES(MPI_ERR_OP, MPI_Accumulate(values, 1, MPI_DOUBLE, next, at, 1, MPI_DOUBLE, MPI_BAND, w.win));
    GIVES(MPI_ERR_ARG, MPI_Fetch_and_op(values, &old, MPI_INT64_T, next, at + 4, MPI_SUM, w.win));
    GIVES(MPI_ERR_ARG, MPI_Compare_and_swap(values, values, &old, MPI_INT64_T, next, at + 1, w.win));
    GIVES(MPI_ERR_RMA_FLAVOR, MPIX_Load_linked(&old, sizeof old, next, at, w.win, &reservation));
    /* Only the target knows what is attached, so there the flush tells. */
    for (int end = 0; end < 2; end++) {
        int code = MPI_Put(values, 2, MPI_INT64_T, next, at + (end ? BYTES - 15 : -1), 2, MPI_INT64_T, w.win);
        CHECK((code == MPI_SUCCESS) == (flavor == MPI_WIN_FLAVOR_DYNAMIC));
        GIVES(MPI_ERR_RMA_RANGE, code ? code : MPI_Win_flush(next, w.win));
    }
    GIVES(flavor == MPI_WIN_FLAVOR_DYNAMIC ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR, MPI_Win_attach(w.win, w.own, 8));
    CHECK(MPI_Win_unlock(next, w.win) == MPI_SUCCESS);
    MPI_Barrier(WORLD);
    CHECK(!memcmp(before, w.own, BYTES));
}

static void shared_parts(struct window w) {
    MPI_Aint bytes;
    int unit;
    char *theirs;
    MPI_Win_shared_query(w.win, next, &bytes, &unit, &theirs);
    CHECK(bytes == BYTES && unit == 1 && theirs - (char *)w.own == (next - rank) * BYTES);
    MPI_Barrier(WORLD);
    theirs[BYTES - 1] = (char)rank;
    MPI_Win_fence(0, w.win);
    CHECK(((char *)w.own)[BYTES - 1] == previous);
}

static void reservations(int flavor) {
    struct window w = open_window(flavor, 1), other = open_window(MPI_WIN_FLAVOR_ALLOCATE, 1);
    MPIX_Reservation reservation, copy;
    int64_t line[16];
    int stored;
    MPI_Win_lock_all(0, w.win);
    MPI_Win_lock_all(0, other.win);
    for (int won = 0; won < 50; won += stored) {
        MPIX_Load_linked(line, sizeof line, 0, 128, w.win, &reservation);
        for (int i = 15; i >= 0; i--) CHECK(line[i] == line[0]), line[i]++;
        MPIX_Store_conditional(line, &reservation, w.win, &stored);
    }
    MPI_Barrier(WORLD);
    MPIX_Load_linked(line, 3, 0, 128, w.win, &reservation);
    CHECK(line[0] == 50 * size);
    GIVES(MPI_ERR_ARG, MPIX_Store_conditional(line, &reservation, other.win, &stored));

    MPIX_Load_linked(line, 8, next, 0, w.win, &reservation);
    copy = reservation;
    CHECK(MPIX_Store_conditional(line, &reservation, w.win, &stored) == MPI_SUCCESS && stored);
    GIVES(MPI_ERR_ARG, MPIX_Store_conditional(line, &reservation, w.win, &stored));
    CHECK(MPIX_Store_conditional(line, &copy, w.win, &stored) == MPI_SUCCESS && !stored);
    GIVES(MPI_ERR_ARG, MPIX_Load_linked(line, 16, next, 120, w.win, &reservation));
    GIVES(MPI_ERR_SIZE, MPIX_Load_linked(line, 129, next, 0, w.win, &reservation));
    GIVES(MPI_ERR_RMA_RANGE, MPIX_Load_linked(line, 8, next, BYTES, w.win, &reservation));
    MPI_Win_unlock_all(w.win);
    MPI_Win_unlock_all(other.win);
    MPI_Win_free(&w.win);
    MPI_Win_free(&other.win);
}

int main(int argc, char **argv) {
    /* With an argument, the odd ranks share no memory. */
    if (argc > 1 && !strcmp(argv[1], "mixed") && atoi(getenv("RINGMESH_RANK")) % 2) setenv("RINGMESH_TRANSPORT", "tcp", 1);
    start(MPI_THREAD_SINGLE);
    for (int flavor = MPI_WIN_FLAVOR_CREATE; flavor <= MPI_WIN_FLAVOR_SHARED; flavor++) {
        struct window w = open_window(flavor, 0);
        fences(w);
        chosen_ranks(w);
        pairs_and_requests(w);
        counter(w);
        errors(w, flavor);
        if (flavor == MPI_WIN_FLAVOR_SHARED) shared_parts(w);
        CHECK(MPI_Win_free(&w.win) == MPI_SUCCESS && w.win == MPI_WIN_NULL);
        if (flavor != MPI_WIN_FLAVOR_DYNAMIC) reservations(flavor);
    }
    return finish();
}
