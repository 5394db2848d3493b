/* What only MPICH's ABI has, and the places where a constant lies inside other data. The numbers are MPICH's. */
#include "check.h"
#include <dlfcn.h>

static void names_its_abi(void) {
    int major, minor;
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == -1 && minor == -1);
    CHECK(MPI_Comm_toint(WORLD) == 0x44000000 && MPI_Type_fromint(0x4c000405) == MPI_INT);
    CHECK(MPI_File_c2f(MPI_FILE_NULL) == 0 && MPI_File_f2c(0) == MPI_FILE_NULL);
}

static void a_status_has_five_words(void) {
    int words[11] = {[10] = 77}, value = rank;
    MPI_Request requests[2];
    MPI_Irecv(&value, 1, MPI_INT, -1, 5, WORLD, &requests[0]);
    MPI_Irecv(&value, 1, MPI_INT, -2, -1, WORLD, &requests[1]);
    MPI_Send(&rank, 1, MPI_INT, next, 9, WORLD);
    MPI_Waitall(2, requests, (MPI_Status *)words);
    CHECK_INTS(words, 0, 0, -1, -1);
    CHECK_INTS(words + 5, 4, 0, previous, 9);
    CHECK(words[10] == 77 && value == previous && requests[0] == 0x2c000000 && requests[1] == 0x2c000000);
}

static int attribute(int key) {
    int *value, found;
    MPI_Comm_get_attr(WORLD, key, &value, &found);
    CHECK(found);
    return *value;
}

static void attributes_hold_constants(void) {
    int class, key;
    CHECK(attribute(MPI_IO) == -2 && attribute(MPI_HOST) == -1);
    MPI_Add_error_class(&class);
    CHECK(class == 0x40000000 && attribute(MPI_LASTUSEDCODE) == class);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_free_keyval(&key);
    CHECK(key == 0x24000000);
}

static void a_decoded_datatype_has_its_arguments(void) {
    int integers[12], counts[3], combiner;
    MPI_Datatype type, old;
    MPI_Type_create_darray(1, 0, 2, (int[]){4, 6}, (int[]){121, 122}, (int[]){-49767, 2}, (int[]){1, 1}, 57, MPI_INT, &type);
    MPI_Type_get_envelope(type, counts, counts + 1, counts + 2, &combiner);
    MPI_Type_get_contents(type, 12, 0, 1, integers, NULL, &old);
    CHECK(combiner == 14 && old == MPI_INT);
    CHECK_INTS(integers, 1, 0, 2, 4, 6, 121, 122, -49767, 2, 1, 1, 57);
}

static void markers_set_the_bounds_of_a_struct(void) {
    MPI_Datatype type;
    MPI_Aint lower, extent;
    MPI_Type_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){-4, 0, 20}, (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB}, &type);
    MPI_Type_get_extent(type, &lower, &extent);
    CHECK(lower == -4 && extent == 24);
}

/* Intel MPI's overhead is 88 bytes, and the standard ABI's 512. */
static void a_buffer_needs_only_the_smallest_overhead(void) {
    char room[sizeof(int) + 88];
    void *detached;
    int value, bytes;
    MPI_Buffer_attach(room, sizeof room);
    MPI_Bsend(&rank, 1, MPI_INT, next, 0, WORLD);
    MPI_Recv(&value, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&detached, &bytes);
    CHECK(value == previous && detached == room);
    MPI_Buffer_attach((void *)-2, 0);
    MPI_Buffer_detach(&detached, &bytes);
    CHECK(detached == (void *)-2);
}

static void both_abis_share_one_engine(void) {
    void *standard = dlopen("libmpi_abi.so.1", RTLD_NOW | RTLD_LOCAL);
    CHECK(standard != NULL);
    int (*size_of)(long, int *) = dlsym(standard, "MPI_Comm_size"), found = 0;
    CHECK(size_of(0x101, &found) == 0 && found == size);
}

int main(void) {
    start(MPI_THREAD_SERIALIZED);
    names_its_abi();
    a_status_has_five_words();
    attributes_hold_constants();
    a_decoded_datatype_has_its_arguments();
    markers_set_the_bounds_of_a_struct();
    a_buffer_needs_only_the_smallest_overhead();
    both_abis_share_one_engine();
    return finish();
}
