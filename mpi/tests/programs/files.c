/* The calls of the I/O chapter, and their errors: files FOLDER. */
#include "files.h"
#include <pthread.h>

enum { MANY = 300000, MOST_RANKS = 8 };

static int handled;
static pthread_t main_thread;

static MPI_Offset position(MPI_File file) {
    MPI_Offset offset;
    OK(MPI_File_get_position(file, &offset));
    return offset;
}

static int hint_is(MPI_File file, const char *key, const char *expected) {
    MPI_Info info;
    char value[MPI_MAX_INFO_VAL + 1] = "none";
    int found;
    OK(MPI_File_get_info(file, &info));
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    MPI_Info_free(&info);
    return !strcmp(value, expected);
}

static void each_form_writes_its_element(void) {
    enum { FORMS = 10 };
    MPI_File file = opened(SCRATCH);
    MPI_Request requests[4];
    MPI_Status status;
    int values[FORMS], all[FORMS * MOST_RANKS], got[FORMS + 1] = {0};
    for (int i = 0; i < FORMS; i++) values[i] = i * size + rank;
    interleave(file, MPI_INT, "native");
    OK(MPI_File_write(file, values, 1, MPI_INT, &status));
    OK(MPI_File_iwrite(file, values + 1, 1, MPI_INT, requests));
    OK(MPI_File_iwrite_all(file, values + 2, 1, MPI_INT, requests + 1));
    OK(MPI_File_write_all_c(file, values + 3, 1, MPI_INT, &status));
    OK(MPI_File_write_all_begin(file, values + 4, 1, MPI_INT));
    OK(MPI_File_write_all_end(file, values + 4, &status));
    CHECK(count_of(&status, MPI_INT) == 1 && position(file) == 5);
    OK(MPI_File_write_at(file, 5, values + 5, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_iwrite_at(file, 6, values + 6, 1, MPI_INT, requests + 2));
    OK(MPI_File_iwrite_at_all(file, 7, values + 7, 1, MPI_INT, requests + 3));
    OK(MPI_File_write_at_all(file, 8, values + 8, 1, MPI_INT, &status));
    OK(MPI_File_write_at_all_begin(file, 9, values + 9, 1, MPI_INT));
    OK(MPI_File_write_at_all_end(file, values + 9, &status));
    OK(MPI_Waitall(4, requests, MPI_STATUSES_IGNORE));
    CHECK(contents(all, sizeof all) == FORMS * size * sizeof(int) && position(file) == 5);
    for (int i = 0; i < FORMS * size; i++) CHECK(all[i] == i);

    OK(MPI_File_seek(file, -FORMS, MPI_SEEK_END));
    OK(MPI_File_read(file, got, 1, MPI_INT, &status));
    OK(MPI_File_iread_all(file, got + 1, 2, MPI_INT, requests));
    OK(MPI_File_read_all_begin(file, got + 3, 2, MPI_INT));
    OK(MPI_File_read_all_end(file, got + 3, &status));
    OK(MPI_File_iread_at(file, 5, got + 5, 2, MPI_INT, requests + 1));
    OK(MPI_File_read_at_all(file, 7, got + 7, 4, MPI_INT, &status));
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    CHECK(count_of(&status, MPI_INT) == 3 && !memcmp(got, values, sizeof values) && got[FORMS] == 0);
    MPI_Offset byte;
    OK(MPI_File_get_byte_offset(file, 3, &byte));
    CHECK(byte == (3 * size + rank) * 4);
    OK(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL && access(NAME, F_OK) != 0);
}

/* Rank 0 would wait for ever if starting a collective needed the others. */
static void nonblocking_accesses_need_no_other_rank_to_start(void) {
    static int values[MANY], got[MANY];
    MPI_File file = opened(SCRATCH);
    MPI_Request request;
    MPI_Status status;
    for (int i = 0; i < MANY; i++) values[i] = i * size + rank;
    interleave(file, MPI_INT, "native");
    if (rank != 0) MPI_Recv(NULL, 0, MPI_INT, previous, 0, WORLD, &status);
    OK(MPI_File_iwrite_all(file, values, MANY, MPI_INT, &request));
    if (next != 0) MPI_Ssend(NULL, 0, MPI_INT, next, 0, WORLD);
    for (int done = 0; !done;) OK(MPI_Test(&request, &done, &status));
    OK(MPI_File_iread_at(file, 0, got, MANY, MPI_INT, &request));
    OK(MPI_Wait(&request, &status));
    CHECK(count_of(&status, MPI_INT) == MANY && !memcmp(got, values, sizeof got));
    OK(MPI_File_iwrite(file, values, MANY, MPI_INT, &request));
    MPI_Request_free(&request);
    OK(MPI_File_sync(file));
    OK(MPI_File_seek(file, 0, MPI_SEEK_END));
    CHECK(position(file) == 2 * MANY);
    OK(MPI_File_close(&file));
}

static void add_on_main_thread(void *from, void *into, int *count, MPI_Datatype *type) {
    CHECK(pthread_equal(pthread_self(), main_thread) && *count == 1 && *type == MPI_INT);
    *(int *)into += *(int *)from;
}

/* While rank 0 is away, its file's thread waits in the library, and the reduction's messages arrive. */
static void the_thread_of_a_file_runs_no_operation_of_the_program(void) {
    MPI_File file = opened(SCRATCH);
    MPI_Request requests[2];
    MPI_Op op;
    int one = 1, sum;
    main_thread = pthread_self();
    MPI_Op_create(add_on_main_thread, 1, &op);
    if (rank != 0) usleep(20000);
    MPI_Iallreduce(&one, &sum, 1, MPI_INT, op, WORLD, requests);
    if (rank != 0) MPI_Wait(requests, MPI_STATUS_IGNORE);
    OK(MPI_File_iwrite_all(file, &one, 1, MPI_INT, requests + 1));
    if (rank == 0) usleep(50000);
    OK(MPI_Wait(requests + 1, MPI_STATUS_IGNORE));
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    CHECK(sum == size);
    OK(MPI_File_close(&file));
}

static void the_shared_pointer_gives_each_write_its_own_place(void) {
    enum { EACH = 50 };
    MPI_File file = opened(MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
    char letter = 'a' + rank, all[(EACH + 2) * MOST_RANKS];
    int seen[MOST_RANKS] = {0};
    for (int i = 0; i < EACH; i++) OK(MPI_File_write_shared(file, &letter, 1, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_CHAR, MPI_CHAR, "native", MPI_INFO_NULL));
    OK(MPI_File_write_ordered(file, &letter, 1, MPI_CHAR, MPI_STATUS_IGNORE));
    FAILS(MPI_ERR_UNSUPPORTED_OPERATION, "sequential", MPI_File_seek, file, 0, MPI_SEEK_SET);
    OK(MPI_File_close(&file));

    file = opened(SCRATCH | MPI_MODE_APPEND);
    CHECK(position(file) == (EACH + 1) * size);
    OK(MPI_File_write_ordered_begin(file, &letter, 1, MPI_CHAR));
    OK(MPI_File_write_ordered_end(file, &letter, MPI_STATUS_IGNORE));
    CHECK((int)contents(all, sizeof all) == (EACH + 2) * size);
    for (int i = 0; i < EACH * size; i++) seen[all[i] - 'a']++;
    CHECK(seen[rank] == EACH && all[EACH * size + rank] == letter && all[(EACH + 1) * size + rank] == letter);
    OK(MPI_File_seek_shared(file, -size, MPI_SEEK_CUR));
    OK(MPI_File_read_ordered(file, all, 1, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK(all[0] == letter);
    OK(MPI_File_close(&file));
}

static void in_atomic_mode_no_read_sees_part_of_a_write(void) {
    enum { COUNT = 3000 };
    static int values[COUNT];
    MPI_File file = opened(SCRATCH);
    MPI_Datatype filetype;
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &filetype);
    OK(MPI_File_set_view(file, 0, MPI_INT, committed(filetype), "native", MPI_INFO_NULL));
    OK(MPI_File_set_atomicity(file, 1));
    for (int turn = 0; turn < 30; turn++) {
        for (int i = 0; i < COUNT; i++) values[i] = turn * size + rank;
        OK(MPI_File_write_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        CHECK(!memcmp(values, values + 1, sizeof values - sizeof *values));
    }
    OK(MPI_File_close(&file));
}

static void sizes_hints_and_the_view_are_reported(void) {
    MPI_File file;
    MPI_Offset length, displacement;
    MPI_Datatype etype, filetype;
    char representation[MPI_MAX_DATAREP_STRING];
    MPI_Aint lower, extent;
    OK(MPI_File_open(WORLD, "ufs:" NAME, SCRATCH, MPI_INFO_NULL, &file));
    OK(MPI_File_preallocate(file, 100));
    OK(MPI_File_preallocate(file, 10));
    OK(MPI_File_get_size(file, &length));
    CHECK(length == 100 && access(NAME, F_OK) == 0);
    OK(MPI_File_set_size(file, 7));
    OK(MPI_File_get_size(file, &length));
    CHECK(length == 7);

    set_hint(file, "cb_nodes", "1");
    set_hint(file, "cb_buffer_size", "65536");
    set_hint(file, "romio_ds_write", "enable");
    CHECK(hint_is(file, "cb_nodes", "1") && hint_is(file, "cb_buffer_size", "65536"));
    CHECK(hint_is(file, "romio_ds_write", "disable") && hint_is(file, "striping_unit", "none"));

    interleave(file, MPI_DOUBLE, "internal");
    OK(MPI_File_get_view(file, &displacement, &etype, &filetype, representation));
    MPI_Type_get_extent(filetype, &lower, &extent);
    CHECK(displacement == 0 && etype == MPI_DOUBLE && extent == 8 * size && !strcmp(representation, "internal"));
    OK(MPI_Type_free(&filetype));
    OK(MPI_File_close(&file));
}

static void count_error(MPI_File *file, int *code, ...) {
    CHECK(*file != MPI_FILE_NULL && *code == MPI_ERR_READ_ONLY);
    handled++;
}

static void errors_have_their_class_and_name_their_cause(void) {
    MPI_File file, other;
    MPI_Status status;
    MPI_Errhandler handler;
    const MPI_Info none = MPI_INFO_NULL;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_NO_SUCH_FILE, "/absent", MPI_File_open, WORLD, "absent", MPI_MODE_RDONLY, none, &file);
    FAILS(MPI_ERR_NO_SUCH_FILE, "no folder", MPI_File_open, WORLD, "absent/" NAME, SCRATCH, none, &file);
    FAILS(MPI_ERR_BAD_FILE, "directory", MPI_File_open, WORLD, ".", MPI_MODE_RDONLY, none, &file);
    FAILS(MPI_ERR_AMODE, "created", MPI_File_open, WORLD, NAME, MPI_MODE_RDONLY | MPI_MODE_CREATE, none, &file);
    FAILS(MPI_ERR_AMODE, "exactly one", MPI_File_open, WORLD, NAME, MPI_MODE_CREATE, none, &file);
    FAILS(MPI_ERR_FILE, "MPI_FILE_NULL", MPI_File_sync, file);

    file = opened(SCRATCH);
    FAILS(MPI_ERR_FILE_EXISTS, NAME, MPI_File_open, WORLD, NAME, SCRATCH | MPI_MODE_EXCL, none, &other);
    FAILS(MPI_ERR_UNSUPPORTED_DATAREP, "xdr", MPI_File_set_view, file, 0, MPI_INT, MPI_INT, "xdr", none);
    FAILS(MPI_ERR_ARG, "-1", MPI_File_seek, file, -1, MPI_SEEK_CUR);
    FAILS(MPI_ERR_ARG, "beyond", MPI_File_write_at, file, 0x7fffffffffffffff, &rank, 1, MPI_INT, &status);
    FAILS(MPI_ERR_IO, "begun", MPI_File_read_all_end, file, &rank, &status);
    /* One rank's bad argument fails the call on all, and the file stays usable. */
    FAILS(rank ? MPI_ERR_ARG : MPI_ERR_COUNT, "-4", MPI_File_write_all, file, &rank, rank ? 0 : -4, MPI_INT, &status);
    if (size > 1) FAILS(MPI_ERR_NOT_SAME, "same size", MPI_File_set_size, file, rank);
    OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, &status));

    other = opened(MPI_MODE_RDONLY);
    MPI_File_create_errhandler(count_error, &handler);
    MPI_File_set_errhandler(other, handler);
    FAILS(MPI_ERR_READ_ONLY, NAME, MPI_File_write, other, &rank, 1, MPI_INT, &status);
    CHECK(handled == 1 && count_of(&status, MPI_INT) == 0 && position(other) == 0);
    OK(MPI_File_close(&other));
    OK(MPI_File_close(&file));
}

static void closing_too_early_leaves_no_rank_waiting(void) {
    MPI_File file = opened(SCRATCH);
    if (rank > 0) FAILS(MPI_ERR_NOT_SAME, "same call", MPI_File_sync, file);
    CHECK(MPI_File_close(&file) != MPI_SUCCESS && file == MPI_FILE_NULL);
    if (rank == 0) unlink(NAME);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 2 && chdir(argv[1]) == 0 && size <= MOST_RANKS);
    each_form_writes_its_element();
    nonblocking_accesses_need_no_other_rank_to_start();
    the_thread_of_a_file_runs_no_operation_of_the_program();
    the_shared_pointer_gives_each_write_its_own_place();
    in_atomic_mode_no_read_sees_part_of_a_write();
    sizes_hints_and_the_view_are_reported();
    errors_have_their_class_and_name_their_cause();
    if (size > 1) closing_too_early_leaves_no_rank_waiting();
    return finish();
}
