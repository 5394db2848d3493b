//! `MPI_IN_PLACE` and its like, which in Fortran are variables that are known by their addresses.
//!
//! Each exists three times: in a `COMMON` block for `mpif.h` and `use mpi`, in that block as `-fno-underscoring` names
//! it, and on its own for `use mpi_f08`. `generator/templates/front.c` defines them.

use std::ptr::null_mut;

use crate::c;

/// Whether an address is that of a sentinel, given its `COMMON` block, its offset there, and its name in `mpi_f08`.
macro_rules! is {
    ($address:expr, $block:literal + $offset:expr, $f08:literal) => {{
        unsafe extern "C" {
            #[link_name = concat!($block, "_")]
            static BLOCK: [u8; 0];
            #[link_name = $block]
            static BARE_BLOCK: [u8; 0];
            #[link_name = $f08]
            static F08: [u8; 0];
        }
        let (address, block) = ($address as usize, ($address as usize).wrapping_sub($offset));
        block == &raw const BLOCK as usize
            || block == &raw const BARE_BLOCK as usize
            || address == &raw const F08 as usize
    }};
}

/// A constant of C that is a special address.
#[inline]
fn special(value: i32) -> *mut u8 {
    value as isize as *mut u8
}

#[inline]
pub fn in_place() -> *mut u8 {
    special(c::IN_PLACE)
}

#[inline]
pub fn ignored_status() -> *mut u8 {
    special(c::STATUS_IGNORE)
}

/// What C gets for a buffer.
#[inline]
pub fn buffer(address: *mut u8) -> *mut u8 {
    if is!(address, "mpipriv1" + 0, "MPIR_F08_MPI_BOTTOM") {
        null_mut()
    } else if is!(address, "mpipriv1" + 4, "MPIR_F08_MPI_IN_PLACE") {
        in_place()
    } else {
        address
    }
}

/// What C gets for memory that is attached to MPI.
pub fn attached(address: *mut u8) -> *mut u8 {
    let automatic = is!(address, "mpifcmba" + 0, "__mpi_f08_link_constants_MOD_mpi_buffer_automatic");
    if automatic { special(c::BUFFER_AUTOMATIC) } else { buffer(address) }
}

/// Receives, in a `TYPE(C_PTR)`, the address of a buffer that has been detached.
pub struct Detached(*mut *mut u8, *mut u8);

impl Detached {
    pub unsafe fn new(variable: *mut u8) -> Self {
        Detached(variable.cast(), null_mut())
    }

    pub fn as_ptr(&mut self) -> *mut u8 {
        (&raw mut self.1).cast()
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        unsafe extern "C" {
            #[link_name = "__mpi_f08_link_constants_MOD_mpi_buffer_automatic"]
            static mut AUTOMATIC: u8;
        }
        let address = if self.1 == special(c::BUFFER_AUTOMATIC) { &raw mut AUTOMATIC } else { self.1 };
        // SAFETY: the promise made to `new`.
        unsafe { self.0.write(address) }
    }
}

/// A status, or an array of them, has the same layout in both languages. Programs mix up the two sentinels.
#[inline]
pub fn status(address: *mut u8) -> *mut u8 {
    let ignored = is!(address, "mpipriv1" + 8, "MPIR_F08_MPI_STATUS_IGNORE_OBJ")
        || is!(address, "mpipriv2" + 0, "MPIR_F08_MPI_STATUSES_IGNORE_OBJ");
    if ignored { ignored_status() } else { address }
}

pub fn weights(address: *mut i32) -> *mut i32 {
    if is!(address, "mpifcmb5" + 0, "__mpi_f08_link_constants_MOD_mpi_unweighted") {
        special(c::UNWEIGHTED).cast()
    } else if is!(address, "mpifcmb9" + 0, "__mpi_f08_link_constants_MOD_mpi_weights_empty") {
        special(c::WEIGHTS_EMPTY).cast()
    } else {
        address
    }
}

pub fn error_codes(address: *mut i32) -> *mut i32 {
    let offset = size_of::<i32>() * c::F_STATUS_SIZE as usize;
    let ignored = is!(address, "mpipriv2" + offset, "__mpi_f08_link_constants_MOD_mpi_errcodes_ignore");
    if ignored { null_mut() } else { address }
}

/// Whether this is `MPI_ARGV_NULL` or `MPI_ARGVS_NULL`.
pub fn is_no_arguments(address: *mut u8) -> bool {
    is!(address, "mpiprivc" + 0, "__mpi_f08_link_constants_MOD_mpi_argvs_null")
        || is!(address, "mpiprivc" + 1, "__mpi_f08_link_constants_MOD_mpi_argv_null")
}
