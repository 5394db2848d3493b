/* Groups, intercommunicators, topologies and what is attached to communicators, on 2 to 8 ranks. */
#include "check.h"
#include <stdint.h>

static int rank_in(MPI_Comm comm) {
    int found;
    MPI_Comm_rank(comm, &found);
    return found;
}

static void groups_make_communicators(void) {
    MPI_Group world, reversed, rest;
    MPI_Comm comm;
    int result;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{size - 1, 0, -1}}, &reversed);
    MPI_Comm_create_from_group(reversed, "reversed", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Comm_compare(comm, WORLD, &result);
    CHECK(result == MPI_SIMILAR && rank_in(comm) == size - 1 - rank && MPI_Barrier(comm) == MPI_SUCCESS);
    MPI_Comm_free(&comm);

    MPI_Group_excl(world, 1, (int[]){0}, &rest);
    if (rank > 0) {
        MPI_Comm_create_group(WORLD, rest, 3, &comm);
        MPI_Allreduce(&rank, &result, 1, MPI_INT, MPI_MIN, comm);
        CHECK(result == 1);
        MPI_Comm_free(&comm);
    }
    MPI_Group_free(&rest);
    MPI_Group_difference(world, reversed, &rest);
    CHECK(rest == MPI_GROUP_EMPTY);
}

static void even_and_odd_ranks_talk(void) {
    MPI_Comm half, inter, merged;
    MPI_Status status;
    int odd = rank % 2, evens = (size + 1) / 2, odds = size / 2, ours = odd ? odds : evens, theirs = size - ours;
    int got[16], all[16], sum = 0;
    MPI_Comm_split(WORLD, odd, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !odd, 7, &inter);

    if (rank / 2 < theirs) {
        MPI_Sendrecv(&rank, 1, MPI_INT, rank / 2, 0, got, 1, MPI_INT, MPI_ANY_SOURCE, 0, inter, &status);
        CHECK(got[0] == (rank ^ 1) && status.MPI_SOURCE == rank / 2);
    }
    MPI_Allgather(&rank, 1, MPI_INT, got, 1, MPI_INT, inter);
    for (int r = 0; r < theirs; r++) CHECK(got[r] == 2 * r + !odd), sum += got[r];
    MPI_Allreduce(&rank, got, 1, MPI_INT, MPI_SUM, inter);
    CHECK(got[0] == sum);

    got[0] = rank;
    MPI_Bcast(got, 1, MPI_INT, !odd ? 0 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL, inter);
    CHECK(got[0] == (odd ? rank : 1));
    for (int i = 0; i < evens * odds; i++) all[i] = i;
    MPI_Reduce_scatter_block(all, got, theirs, MPI_INT, MPI_SUM, inter);
    for (int i = 0; i < theirs; i++) CHECK(got[i] == theirs * (rank / 2 * theirs + i));

    MPI_Intercomm_merge(inter, !odd, &merged);
    CHECK(rank_in(merged) == rank / 2 + (odd ? 0 : odds));
    MPI_Comm_free(&merged);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

/* Along the axis of length 1, and on two ranks along the first too, both neighbours are the same process. */
static void neighbours_on_a_torus_get_the_right_side(void) {
    MPI_Comm grid;
    int sent[6], got[6] = {-1, -1, -1, -1, -1, -1};
    MPI_Cart_create(WORLD, 3, (int[]){size, 1, 1}, (int[]){1, 1, 0}, 1, &grid);
    for (int i = 0; i < 6; i++) sent[i] = 10 * rank + i;
    MPI_Neighbor_alltoall(sent, 1, MPI_INT, got, 1, MPI_INT, grid);
    CHECK_INTS(got, 10 * previous + 1, 10 * next, 10 * rank + 3, 10 * rank + 2, -1, -1);
    MPI_Comm_free(&grid);
}

static void one_rank_describes_a_graph_for_all(void) {
    MPI_Comm ring;
    int sources[8], degrees[8], destinations[8], from, to, in_weight, out_weight, got;
    for (int r = 0; r < size; r++) sources[r] = r, degrees[r] = 1, destinations[r] = (r + 1) % size;
    MPI_Dist_graph_create(WORLD, rank ? 0 : size, sources, degrees, destinations, sources, MPI_INFO_NULL, 0, &ring);
    MPI_Dist_graph_neighbors(ring, 1, &from, &in_weight, 1, &to, &out_weight);
    CHECK(from == previous && in_weight == previous && to == next && out_weight == rank);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, &got, 1, MPI_INT, ring);
    CHECK(got == previous);
    MPI_Comm_free(&ring);
}

static int deleted;

/* Appends the value to the digits of `deleted`. It uses MPI, which must still work inside MPI_Finalize. */
static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)state;
    deleted = 10 * deleted + (int)(intptr_t)value;
    return MPI_Barrier(WORLD);
}

static void attributes_follow_their_callbacks(void) {
    MPI_Comm duplicate;
    int copied, private, found;
    void *value;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &copied, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &private, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, copied, (void *)1);
    MPI_Comm_set_attr(MPI_COMM_SELF, private, (void *)2);
    MPI_Comm_dup(MPI_COMM_SELF, &duplicate);
    MPI_Comm_get_attr(duplicate, private, &value, &found);
    CHECK(!found);
    MPI_Comm_free_keyval(&copied);
    MPI_Comm_free(&duplicate);
    CHECK(deleted == 1);
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &value, &found);
    CHECK(found && *(int *)value >= 32767);
}

static void hints_and_handles_come_back(void) {
    MPI_Info info;
    MPI_Comm comm;
    char value[8];
    int room = 3, found;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Comm_dup_with_info(WORLD, info, &comm);
    MPI_Info_free(&info);
    MPI_Comm_get_info(MPI_Comm_f2c(MPI_Comm_toint(comm)), &info);
    MPI_Info_get_string(info, "mpi_assert_no_any_tag", &room, value, &found);
    CHECK(found && room == 5 && !strcmp(value, "tr"));
    MPI_Info_free(&info);
    MPI_Comm_free(&comm);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    groups_make_communicators();
    even_and_odd_ranks_talk();
    neighbours_on_a_torus_get_the_right_side();
    one_rank_describes_a_graph_for_all();
    attributes_follow_their_callbacks();
    hints_and_handles_come_back();
    finish();
    CHECK(deleted == 121);
    return 0;
}
