/* What the test programs share. A failed check ends the job and names its line. */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
/* The first ints of `array` are the listed ones. */
#define CHECK_INTS(array, ...) CHECK(!memcmp(array, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})))
/* The call returns this class, and its error's text names the call and has `value` in it. */
#define FAILS(class, value, call, ...) fails(call(__VA_ARGS__), class, #call, value, __FILE__, __LINE__)

static int rank, size, next, previous;

static inline void check(int holds, const char *text, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: rank %d: not true: %s\n", file, line, rank, text);
    exit(1);
}

static inline void fails(int code, int expected, const char *call, const char *value, const char *file, int line) {
    char text[MPI_MAX_ERROR_STRING];
    int class, length;
    MPI_Error_class(code, &class);
    MPI_Error_string(code, text, &length);
    check(class == expected && strstr(text, call) && strstr(text, value), text, file, line);
}

static inline void start(int thread_level) {
    int provided;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    CHECK(provided == thread_level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
}

static inline int finish(void) {
    CHECK(MPI_Finalize() == MPI_SUCCESS);
    if (rank == 0) printf("passed on %d\n", size);
    return 0;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

#endif
