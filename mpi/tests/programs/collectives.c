/* Collectives within one group, on up to MOST ranks. */
#include "check.h"
#include <complex.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>

enum { MOST = 8 };

#define CHECK_EXTREMES(c_type, type)                                                                                   \
    do {                                                                                                               \
        c_type mine = rank == size - 1 ? (c_type)-1 : 0, least, most;                                                  \
        MPI_Allreduce(&mine, &least, 1, type, MPI_MIN, WORLD);                                                         \
        MPI_Allreduce(&mine, &most, 1, type, MPI_MAX, WORLD);                                                          \
        CHECK(least == (size > 1 ? 0 : mine) && most == (c_type)-1);                                                   \
    } while (0)

static void unsigned_types_compare_unsigned(void) {
    CHECK_EXTREMES(unsigned char, MPI_UNSIGNED_CHAR);
    CHECK_EXTREMES(unsigned short, MPI_UNSIGNED_SHORT);
    CHECK_EXTREMES(unsigned, MPI_UNSIGNED);
    CHECK_EXTREMES(unsigned long, MPI_UNSIGNED_LONG);
    CHECK_EXTREMES(unsigned long long, MPI_UNSIGNED_LONG_LONG);
    CHECK_EXTREMES(uint8_t, MPI_UINT8_T);
    CHECK_EXTREMES(uint16_t, MPI_UINT16_T);
    CHECK_EXTREMES(uint32_t, MPI_UINT32_T);
    CHECK_EXTREMES(uint64_t, MPI_UINT64_T);
}

static void floating_types_reduce(void) {
    for (int holder = 0; holder < size; holder++) {
        double mine = rank == holder ? NAN : rank, least, most;
        MPI_Allreduce(&mine, &least, 1, MPI_DOUBLE, MPI_MIN, WORLD);
        MPI_Allreduce(&mine, &most, 1, MPI_DOUBLE, MPI_MAX, WORLD);
        CHECK(isnan(least) && isnan(most));
    }
    long double fine = rank == 0 ? 1 : 0x1p-60L;
    MPI_Allreduce(MPI_IN_PLACE, &fine, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
    CHECK(fine == 1 + (size - 1) * 0x1p-60L);
    double complex turn = I, expected = 1;
    for (int i = 0; i < size; i++) expected *= I;
    MPI_Allreduce(MPI_IN_PLACE, &turn, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD, WORLD);
    CHECK(turn == expected);
}

static void a_tie_goes_to_the_lower_index(void) {
    struct { short value; int index; } pairs[2] = {{7, rank}, {(short)rank, rank}};
    MPI_Allreduce(MPI_IN_PLACE, pairs, 2, MPI_SHORT_INT, MPI_MAXLOC, WORLD);
    CHECK(pairs[0].value == 7 && pairs[0].index == 0 && pairs[1].index == size - 1);
}

/* Decimal digits in a struct with a gap. Joining them is associative but not commutative. */
struct digits { int value, gap, scale; };

static void join(void *left, void *right, int *count, MPI_Datatype *type) {
    int bytes;
    CHECK(MPI_Type_size(*type, &bytes) == MPI_SUCCESS && bytes == 2 * sizeof(int));
    for (struct digits *l = left, *r = right; l < (struct digits *)left + *count; l++, r++)
        *r = (struct digits){l->value * r->scale + r->value, -1, l->scale * r->scale};
}

static int joined(int ranks) { return ranks ? joined(ranks - 1) * 10 + ranks : 0; }

static void an_op_of_the_program_keeps_rank_order(void) {
    enum { MANY = 9000 };
    static struct digits mine[MANY], result[MANY];
    MPI_Datatype type;
    MPI_Request request;
    MPI_Op op;
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(join, 0, &op);
    for (int i = 0; i < MANY; i++) mine[i] = (struct digits){rank + 1, 0, 10}, result[i].gap = 5;
    MPI_Scan(mine, result, 1, type, op, WORLD);
    CHECK(result[0].value == joined(rank + 1));
    MPI_Exscan(mine, rank ? result : NULL, 1, type, op, WORLD);
    CHECK(rank == 0 || result[0].value == joined(rank));
    MPI_Iallreduce(mine, result, MANY, type, op, WORLD, &request);
    MPI_Type_free(&type);
    MPI_Op_free(&op);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < MANY; i++) CHECK(result[i].value == joined(size) && result[i].gap == 5);
}

/* Rank r owns r elements, and the blocks lie in reverse order. */
static void uneven_blocks_go_out_and_come_back(void) {
    int counts[MOST], at[MOST], all[MOST * MOST] = {0}, own[MOST], root = size - 1;
    for (int r = 0; r < size; r++) counts[r] = r, at[r] = (size - 1 - r) * MOST;
    for (int i = 0; i < rank; i++) all[at[rank] + i] = 10 * rank + i;
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, counts, at, MPI_INT, WORLD);
    MPI_Scatterv(all, counts, at, MPI_INT, own, rank, MPI_INT, root, WORLD);
    for (int i = 0; i < rank; i++) CHECK(own[i]++ == 10 * rank + i);
    MPI_Gatherv(own, rank, MPI_INT, rank == root ? all : NULL, rank == root ? counts : NULL, at, MPI_INT, root, WORLD);
    for (int r = 0; r < size; r++)
        for (int i = 0; i < r; i++) CHECK(all[at[r] + i] == 10 * r + i + (rank == root));

    for (int i = 0; i < LENGTH(all); i++) all[i] = i;
    MPI_Reduce_scatter(MPI_IN_PLACE, all, counts, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < rank; i++) CHECK(all[i] == size * (rank * (rank - 1) / 2 + i));
    for (int i = rank; i < LENGTH(all); i++) CHECK(all[i] == i);
}

static void persistent_collectives_start_in_any_order(void) {
    MPI_Count counts[MOST];
    MPI_Aint at[MOST];
    MPI_Datatype types[MOST];
    MPI_Request requests[2];
    int blocks[MOST], sum;
    for (int r = 0; r < size; r++) counts[r] = 1, at[r] = r * sizeof(int), types[r] = MPI_INT;
    MPI_Alltoallw_init_c(MPI_IN_PLACE, NULL, NULL, NULL, blocks, counts, at, types, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Allreduce_init(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int round = 1; round < 3; round++) {
        for (int r = 0; r < size; r++) blocks[r] = 100 * round + 10 * rank + r;
        sum = round;
        MPI_Start(&requests[rank % 2]);
        MPI_Start(&requests[1 - rank % 2]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        for (int r = 0; r < size; r++) CHECK(blocks[r] == 100 * round + 10 * r + rank);
        CHECK(sum == round * size);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void layouts_of_one_signature_match(void) {
    MPI_Datatype column;
    int data[4] = {rank, -1, rank + 1, -1};
    MPI_Type_vector(2, 1, 2, MPI_INT, &column);
    MPI_Type_commit(&column);
    if (rank == 0) MPI_Bcast(data, 1, column, 0, WORLD);
    else MPI_Bcast(data, 2, MPI_INT, 0, WORLD);
    CHECK(rank == 0 || (data[0] == 0 && data[1] == 1));
    MPI_Type_free(&column);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    CHECK(size <= MOST);
    unsigned_types_compare_unsigned();
    floating_types_reduce();
    a_tie_goes_to_the_lower_index();
    an_op_of_the_program_keeps_rank_order();
    uneven_blocks_go_out_and_come_back();
    persistent_collectives_start_in_any_order();
    layouts_of_one_signature_match();
    return finish();
}
