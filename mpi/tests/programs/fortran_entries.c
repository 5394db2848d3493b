/* Calls the Fortran library as gfortran would. The programs in fortran/tests do much more, but need that compiler. */
#include "check.h"

struct descriptor {
    void *base;
    ptrdiff_t offset, element_size;
    int version;
    char rank, type_and_attribute[3];
    ptrdiff_t span, stride, lower, upper;
};

extern struct {
    int bottom, in_place;
} mpipriv1_;

void mpi_allreduce_(void *, void *, int *, int *, int *, int *, int *);
void mpi_comm_get_name_(int *, char *, int *, int *, size_t);
void mpi_bcast_f08ts_(struct descriptor *, int *, int *, int *, int *, int *);

static void a_fortran_type_that_has_a_size_counts_as_supported(void) {
    MPI_Info info;
    char value[8];
    int bytes, found, room = sizeof value;
    MPI_Type_size(MPI_COMPLEX4, &bytes);
    MPI_Abi_get_fortran_info(&info);
    MPI_Info_get_string(info, "mpi_complex4_supported", &room, value, &found);
    CHECK(bytes == 4 && found && !strcmp(value, "true"));
    MPI_Info_free(&info);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    int world = MPI_Comm_c2f(WORLD), integer = MPI_Type_c2f(MPI_INTEGER), sum = MPI_Op_c2f(MPI_SUM);
    int values[] = {1, rank, 10 * rank}, two = 2, root = 1, length, error = -1;

    mpi_allreduce_(&mpipriv1_.in_place, values, &two, &integer, &sum, &world, &error);
    CHECK(error == MPI_SUCCESS);
    CHECK_INTS(values, 2, 1, 10 * rank);

    char name[17];
    mpi_comm_get_name_(&world, name, &length, &error, sizeof name);
    CHECK(length == 14 && !memcmp(name, "MPI_COMM_WORLD   ", sizeof name));

    values[1] = -rank;
    struct descriptor ends = {values, .element_size = 4, .rank = 1, .span = 4, .stride = 2, .lower = 1, .upper = 2};
    mpi_bcast_f08ts_(&ends, &two, &integer, &root, &world, NULL);
    CHECK_INTS(values, 2, -rank, 10);
    a_fortran_type_that_has_a_size_counts_as_supported();
    return finish();
}
