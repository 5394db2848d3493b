//! Procedures that only Fortran has. The front libraries give each the names under which programs call it.

use std::cell::Cell;

use crate::sections::{Cfi, Descriptor, Gfortran};
use crate::{Integer, c, elements, report};

/// `MPI_COMM_DUP_FN` and its like, and `MPI_DUP_FN` with its default integers.
macro_rules! duplicators {
    ($($name:ident $word:ty),*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            _: usize, _: usize, _: usize, value: &Cell<$word>, copy: &Cell<$word>, keep: &Integer, ierror: &Integer,
        ) {
            copy.set(value.get());
            keep.set(1);
            ierror.set(c::SUCCESS);
        }
    )*};
}

duplicators!(ringmesh_fortran_duplicate i64, ringmesh_fortran_duplicate_short i32);

/// `MPI_COMM_NULL_COPY_FN` and its like.
#[unsafe(export_name = "ringmesh_fortran_null_copy")]
extern "C" fn null_copy(_: usize, _: usize, _: usize, _: usize, _: usize, keep: &Integer, ierror: &Integer) {
    keep.set(0);
    ierror.set(c::SUCCESS);
}

/// `MPI_COMM_NULL_DELETE_FN` and its like.
#[unsafe(export_name = "ringmesh_fortran_null_delete")]
extern "C" fn null_delete(_: usize, _: usize, _: usize, _: usize, ierror: &Integer) {
    ierror.set(c::SUCCESS);
}

/// `MPI_F_sync_reg`, whose effect is on the compiler, and `MPI_CONVERSION_FN_NULL`, which is never called.
#[unsafe(export_name = "ringmesh_fortran_nothing")]
extern "C" fn nothing() {}

/// Whether this is `MPI_CONVERSION_FN_NULL`. A program may have an address of its own for each of the names.
pub fn is_null_conversion(function: *const ()) -> bool {
    macro_rules! addresses {
        ($($name:ident)*) => {{
            unsafe extern "C" { $(fn $name();)* }
            [$($name as *const ()),*]
        }};
    }
    let known = addresses! {
        mpi_conversion_fn_null mpi_conversion_fn_null_ mpi_conversion_fn_null__
        mpi_conversion_fn_null_c mpi_conversion_fn_null_c_ mpi_conversion_fn_null_c__
        __mpi_f08_callbacks_MOD_mpi_conversion_fn_null __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c
    };
    known.contains(&function)
}

/// `MPIX_Query_cuda_support` and its like.
#[unsafe(export_name = "ringmesh_fortran_no_gpu_support")]
extern "C" fn no_gpu_support() -> i32 {
    0
}

/// `==` on handles.
#[unsafe(export_name = "ringmesh_fortran_equal")]
extern "C" fn equal(left: &Integer, right: &Integer) -> i32 {
    (left == right).into()
}

/// `/=` on handles.
#[unsafe(export_name = "ringmesh_fortran_unequal")]
extern "C" fn unequal(left: &Integer, right: &Integer) -> i32 {
    (left != right).into()
}

/// `MPI_Status_f2f08` and `MPI_Status_f082f`: the layouts are the same.
#[unsafe(export_name = "ringmesh_fortran_copy_status")]
unsafe extern "C" fn copy_status(from: *const i32, to: *mut i32, ierror: Option<&Integer>) {
    // SAFETY: the program's promise.
    let [from, to] = [from, to].map(|status| unsafe { elements(status, c::F_STATUS_SIZE.into()) });
    to.iter().zip(from).for_each(|(to, from)| to.set(from.get()));
    report(ierror, c::SUCCESS);
}

fn report_size(bytes: usize, size: &Integer, ierror: Option<&Integer>) {
    size.set(bytes as i32);
    report(ierror, c::SUCCESS);
}

/// `MPI_Sizeof` for gfortran.
#[unsafe(export_name = "ringmesh_fortran_element_size")]
extern "C" fn element_size(array: Gfortran, size: &Integer, ierror: Option<&Integer>) {
    report_size(array.element_size(), size, ierror);
}

/// `MPI_Sizeof` for other compilers.
#[unsafe(export_name = "ringmesh_fortran_element_size_cdesc")]
extern "C" fn element_size_cdesc(array: Cfi, size: &Integer, ierror: Option<&Integer>) {
    report_size(array.element_size(), size, ierror);
}

/// `MPI_Sizeof` as MPICH's modules declare it, with one procedure for each type.
macro_rules! fixed_sizes {
    ($($bytes:literal)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("ringmesh_fortran_size_", $bytes))]
            extern "C" fn fixed_size(_value: usize, size: &Integer, ierror: Option<&Integer>) {
                report_size($bytes, size, ierror);
            }
        };
    )*};
}

fixed_sizes!(1 2 4 8 16 32);
