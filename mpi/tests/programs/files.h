/* What the test programs for files share. Each works in the folder that its first argument names. */
#ifndef FILES_H
#define FILES_H

#include "check.h"
#include <unistd.h>

/* File errors are returned by default, so every call is checked. */
#define OK(call) CHECK((call) == MPI_SUCCESS)
#define NAME "data"
#define SCRATCH (MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE)

static inline MPI_File opened(int amode) {
    MPI_File file;
    OK(MPI_File_open(WORLD, NAME, amode, MPI_INFO_NULL, &file));
    return file;
}

static inline void set_hint(MPI_File file, const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    OK(MPI_File_set_info(file, info));
    MPI_Info_free(&info);
}

/* Each rank sees every size-th element, from its own on. */
static inline void interleave(MPI_File file, MPI_Datatype type, const char *representation) {
    MPI_Datatype filetype;
    MPI_Type_create_subarray(1, &size, (int[]){1}, &rank, MPI_ORDER_C, type, &filetype);
    OK(MPI_File_set_view(file, 0, type, committed(filetype), representation, MPI_INFO_NULL));
    MPI_Type_free(&filetype);
}

/* Reads the file without MPI, once all ranks have got here, and returns its length. */
static inline size_t contents(void *into, size_t room) {
    MPI_Barrier(WORLD);
    FILE *stream = fopen(NAME, "rb");
    CHECK(stream != NULL);
    size_t length = fread(into, 1, room, stream);
    fclose(stream);
    MPI_Barrier(WORLD);
    return length;
}

#endif
