/* The constants that MPICH's ABI defines as symbols. They must be in libmpi.so.12 itself, where programs look. */

/* The values are the standard ABI's, so that they need no translation. */
int *const MPI_UNWEIGHTED = (int *)10;
int *const MPI_WEIGHTS_EMPTY = (int *)11;
void *const MPI_T_PVAR_ALL_HANDLES = (void *)1;

/* The Fortran library sets these when it is loaded. */
int *MPI_F_STATUS_IGNORE;
int *MPI_F_STATUSES_IGNORE;
void *MPI_F08_STATUS_IGNORE;
void *MPI_F08_STATUSES_IGNORE;

/* MPI_COMM_DUP_FN and its like. */
int MPIR_Dup_fn(int object, int keyval, void *extra_state, void *value, void *copy, int *flag) {
    (void)object, (void)keyval, (void)extra_state;
    *(void **)copy = value;
    *flag = 1;
    return 0;
}
