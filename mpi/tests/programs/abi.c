/* Prints what the ABI fixes, for comparison between two headers. constants.h has a line CONSTANT(NAME) for each. */
#include <mpi.h>
#include <stddef.h>
#include <stdio.h>

#define TYPE_OF(value)                                                                                                 \
    _Generic((value), int: "int", MPI_Offset: "offset", void *: "void *", int *: "int *", MPI_Comm: "comm",            \
             MPI_Datatype: "datatype", MPI_Errhandler: "errhandler", MPI_File: "file", MPI_Group: "group",             \
             MPI_Info: "info", MPI_Message: "message", MPI_Op: "op", MPI_Request: "request", MPI_Session: "session",   \
             MPI_Win: "win", MPI_Status *: "status *", default: "other")
#define CONSTANT(name) printf("%s %s %lld\n", #name, TYPE_OF(name), (long long)(intptr_t)(name));
#define LAYOUT(type) printf("%s %zu %zu\n", #type, sizeof(type), _Alignof(type))
#define FIELD(name) printf("%s %zu %zu\n", #name, offsetof(MPI_Status, name), sizeof(((MPI_Status *)0)->name))

int main(void) {
#include "constants.h"
    LAYOUT(MPI_Aint), LAYOUT(MPI_Count), LAYOUT(MPI_Offset), LAYOUT(MPI_Status);
    FIELD(MPI_SOURCE), FIELD(MPI_TAG), FIELD(MPI_ERROR), FIELD(MPI_internal);
    LAYOUT(MPI_Comm), LAYOUT(MPI_Datatype), LAYOUT(MPI_Errhandler), LAYOUT(MPI_File), LAYOUT(MPI_Group);
    LAYOUT(MPI_Info), LAYOUT(MPI_Message), LAYOUT(MPI_Op), LAYOUT(MPI_Request), LAYOUT(MPI_Session), LAYOUT(MPI_Win);
    LAYOUT(MPI_T_enum), LAYOUT(MPI_T_cvar_handle), LAYOUT(MPI_T_pvar_handle), LAYOUT(MPI_T_pvar_session);
    LAYOUT(MPI_T_event_registration), LAYOUT(MPI_T_event_instance), LAYOUT(MPI_T_cb_safety);
    LAYOUT(MPI_T_source_order);
    return 0;
}
