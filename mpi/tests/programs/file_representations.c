/* Files in `external32` and in a representation of the program's, on 2 ranks: file_representations FOLDER. */
#include "files.h"
#include <stddef.h>

enum { COUNT = 1000 };

static MPI_Aint extent_in(MPI_File file, MPI_Datatype type) {
    MPI_Aint extent;
    OK(MPI_File_get_type_extent(file, type, &extent));
    return extent;
}

/* A small buffer, so that an access takes many steps, which end inside elements. */
static MPI_File opened_with_small_buffers(void) {
    MPI_File file = opened(SCRATCH);
    set_hint(file, "ind_wr_buffer_size", "301");
    set_hint(file, "ind_rd_buffer_size", "257");
    return file;
}

static void only_displacements_in_elements_are_scaled(void) {
    MPI_File file = opened(SCRATCH);
    MPI_Datatype type;
    interleave(file, MPI_LONG, "external32");
    MPI_Type_vector(3, 1, 2, MPI_LONG, &type);
    CHECK(extent_in(file, type) == 20);
    MPI_Type_create_hvector_c(3, 1, 16, MPI_LONG, &type);
    CHECK(extent_in(file, type) == 36);
    MPI_Type_indexed(2, (int[]){1, 2}, (int[]){0, 5}, MPI_LONG, &type);
    CHECK(extent_in(file, type) == 28);
    MPI_Type_create_indexed_block(2, 3, (int[]){0, 5}, MPI_LONG, &type);
    CHECK(extent_in(file, type) == 32);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR}, &type);
    CHECK(extent_in(file, type) == 9);
    MPI_Type_create_resized(MPI_LONG, 2, 11, &type);
    CHECK(extent_in(file, type) == 11);
    int kind = MPI_DISTRIBUTE_CYCLIC, argument = MPI_DISTRIBUTE_DFLT_DARG;
    MPI_Type_create_darray(size, rank, 1, (int[]){7}, &kind, &argument, &size, MPI_ORDER_C, MPI_LONG, &type);
    CHECK(extent_in(file, type) == 28);
    OK(MPI_File_close(&file));
}

static void external32_is_big_endian_and_narrows_long(void) {
    typedef struct {
        long number;
        short pair[2];
    } Record;
    static Record records[COUNT], got[COUNT + 1];
    static unsigned char bytes[2 * COUNT * 8 + 1];
    MPI_File file = opened_with_small_buffers();
    MPI_Datatype in_memory, in_file, members[] = {MPI_LONG, MPI_SHORT};
    MPI_Request request;
    MPI_Status status;
    MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, offsetof(Record, pair)}, members, &in_memory);
    MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, 4}, members, &in_file);
    for (int i = 0; i < COUNT; i++) records[i].number = -1 - i, records[i].pair[0] = 0x0102, records[i].pair[1] = rank;
    interleave(file, committed(in_file), "external32");
    /* The ranks need different numbers of steps. */
    int count = COUNT - 300 * (1 - rank);
    OK(MPI_File_write_all(file, records, count, committed(in_memory), &status));
    CHECK(count_of(&status, in_memory) == count);
    OK(MPI_File_write(file, records + count, COUNT - count, in_memory, &status));
    CHECK(contents(bytes, sizeof bytes) == sizeof bytes - 1);
    CHECK(!memcmp(bytes + 16, "\xff\xff\xff\xfe\1\2\0\0\xff\xff\xff\xfe\1\2\0\1", 16));
    OK(MPI_File_iread_at_all(file, 0, got, COUNT + 1, in_memory, &request));
    OK(MPI_Wait(&request, &status));
    CHECK(count_of(&status, in_memory) == COUNT && !memcmp(got, records, sizeof records));
    OK(MPI_File_close(&file));
}

/* The representation `digits` stores an int as five decimal digits. */
static int digits_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    CHECK(state == &rank);
    *extent = 5;
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int write_digits(void *memory, MPI_Datatype type, int count, void *file, MPI_Offset position, void *state) {
    CHECK(type == MPI_INT && state == &rank);
    for (int i = 0; i < count; i++) {
        char text[16];
        if (snprintf(text, sizeof text, "%05d", ((int *)memory)[position + i]) != 5) return MPI_ERR_ARG;
        memcpy((char *)file + 5 * i, text, 5);
    }
    return MPI_SUCCESS;
}

static int read_digits(void *memory, MPI_Datatype type, int count, void *file, MPI_Offset position, void *state) {
    CHECK(type == MPI_INT && state == &rank);
    for (int i = 0; i < count; i++) {
        char text[6] = {0};
        ((int *)memory)[position + i] = atoi(memcpy(text, (char *)file + 5 * i, 5));
    }
    return MPI_SUCCESS;
}

static void a_registered_representation_converts_in_steps(void) {
    static int values[COUNT], got[COUNT];
    char text[20];
    MPI_File file = opened_with_small_buffers();
    MPI_Request request;
    MPI_Status status;
    OK(MPI_Register_datarep("digits", read_digits, write_digits, digits_extent, &rank));
    FAILS(MPI_ERR_DUP_DATAREP, "digits", MPI_Register_datarep, "digits", NULL, NULL, digits_extent, NULL);
    FAILS(MPI_ERR_CONVERSION, "extent", MPI_File_set_view, file, 0, MPI_FLOAT, MPI_FLOAT, "digits", MPI_INFO_NULL);
    for (int i = 0; i < COUNT; i++) values[i] = 2 * i + rank;
    interleave(file, MPI_INT, "digits");
    OK(MPI_File_iwrite_all(file, values, COUNT, MPI_INT, &request));
    OK(MPI_Wait(&request, &status));
    CHECK(contents(text, sizeof text) == sizeof text && !memcmp(text, "00000000010000200003", sizeof text));
    OK(MPI_File_read_at_all(file, 0, got, COUNT, MPI_INT, &status));
    CHECK(count_of(&status, MPI_INT) == COUNT && !memcmp(got, values, sizeof got));
    if (rank == 1) values[COUNT / 2] = 100000;
    FAILS(MPI_ERR_CONVERSION, "conversion", MPI_File_write_at_all, file, 0, values, COUNT, MPI_INT, &status);
    OK(MPI_File_close(&file));
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 2 && chdir(argv[1]) == 0 && size == 2);
    only_displacements_in_elements_are_scaled();
    external32_is_big_endian_and_narrows_long();
    a_registered_representation_converts_in_steps();
    return finish();
}
