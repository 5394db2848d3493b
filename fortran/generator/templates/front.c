/* The data of a Fortran library that programs link. The generator defines STATUS_SIZE and MPICH above this text, and
 * appends the constants. */

const int ringmesh_fortran_IS_MPICH = MPICH;

/* MPI_IN_PLACE and its like are variables that are known by their addresses. The names and layouts are MPICH's. A
 * program defines the COMMON blocks too, and the dynamic linker then binds every user to the same copy. The names with
 * no underscore are those of -fno-underscoring. */
int mpipriv1_[2 + STATUS_SIZE], mpipriv1[2 + STATUS_SIZE]; /* MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE */
int mpipriv2_[STATUS_SIZE + 1], mpipriv2[STATUS_SIZE + 1]; /* MPI_STATUSES_IGNORE, MPI_ERRCODES_IGNORE */
char mpiprivc_[2], mpiprivc[2];                            /* MPI_ARGVS_NULL, MPI_ARGV_NULL */
int mpifcmb5_, mpifcmb5;                                   /* MPI_UNWEIGHTED */
int mpifcmb9_, mpifcmb9;                                   /* MPI_WEIGHTS_EMPTY */
int mpifcmba_, mpifcmba;                                   /* MPI_BUFFER_AUTOMATIC */

int MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE;
int MPIR_F08_MPI_STATUS_IGNORE_OBJ[STATUS_SIZE], MPIR_F08_MPI_STATUSES_IGNORE_OBJ[STATUS_SIZE];
char __mpi_f08_link_constants_MOD_mpi_argv_null, __mpi_f08_link_constants_MOD_mpi_argvs_null;
int __mpi_f08_link_constants_MOD_mpi_errcodes_ignore, __mpi_f08_link_constants_MOD_mpi_buffer_automatic;
int __mpi_f08_link_constants_MOD_mpi_unweighted, __mpi_f08_link_constants_MOD_mpi_weights_empty;

#if MPICH
/* By these, C code recognises the sentinels that Fortran code passes to it. */
void *MPIR_F_MPI_BOTTOM = &mpipriv1_[0], *MPIR_F_MPI_IN_PLACE = &mpipriv1_[1];
void *MPIR_F_MPI_UNWEIGHTED = &mpifcmb5_, *MPIR_F_MPI_WEIGHTS_EMPTY = &mpifcmb9_;
void *MPIR_F_MPI_BUFFER_AUTOMATIC = &mpifcmba_, *MPI_F_ERRCODES_IGNORE = &mpipriv2_[STATUS_SIZE];
void *MPI_F_ARGVS_NULL = &mpiprivc_[0], *MPI_F_ARGV_NULL = &mpiprivc_[1];
int MPIR_F_NeedInit;

extern void *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE, *MPI_F08_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE;

__attribute__((constructor)) static void publish_statuses(void) {
    MPI_F_STATUS_IGNORE = &mpipriv1_[2];
    MPI_F_STATUSES_IGNORE = mpipriv2_;
    MPI_F08_STATUS_IGNORE = MPIR_F08_MPI_STATUS_IGNORE_OBJ;
    MPI_F08_STATUSES_IGNORE = MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
}
#endif

/* What gfortran records about a derived type, for programs that keep a value of it in a CLASS(*) variable. The hash
 * serves SELECT TYPE, which cannot name a BIND(C) type. */
struct type_record {
    int hash;
    unsigned long size;
    const void *parent, *default_value;
    void (*copy)(const int *, int *);
    const void *finalizer, *deallocator;
};

#define DERIVED_TYPE(module, name, words)                                                                             \
    int __##module##_MOD___def_init_##module##_##name[words];                                                         \
    void __##module##_MOD___copy_##module##_##name(const int *from, int *to) {                                        \
        for (int word = 0; word < words; word++) ((volatile int *)to)[word] = from[word];                             \
    }                                                                                                                 \
    struct type_record __##module##_MOD___vtab_##module##_##name = {                                                  \
        .size = words * sizeof(int),                                                                                  \
        .default_value = __##module##_MOD___def_init_##module##_##name,                                               \
        .copy = __##module##_MOD___copy_##module##_##name,                                                            \
    };

