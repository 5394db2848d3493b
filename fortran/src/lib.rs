//! MPI's Fortran bindings, as a layer on the exported C functions.
//!
//! Programs link a front library, which `cargo xtask install` makes for each ABI. It holds the constants that differ,
//! the `COMMON` blocks, and a jump into this library for every spelling of each procedure. The entry points are
//! generated: each converts its arguments with the modules below and calls the C function of its name.
//!
//! Fortran passes every argument by reference, and may pass one variable twice, so a scalar arrives as a `&Cell`.
//! By calling an entry point, a program promises what the standard demands of the arguments. That is the safety
//! condition of every `unsafe fn` here that states no other.

// The standard fixes the parameter lists.
#![allow(clippy::too_many_arguments)]

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("the bindings take the address of a 64-bit value for that of its low 32 bits");

mod attributes;
mod callbacks;
mod handles;
mod integers;
mod predefined;
mod sections;
mod sentinels;
mod spawn;
mod strings;

use std::cell::Cell;

/// A default `INTEGER`, a `LOGICAL` or a handle.
type Integer = Cell<i32>;

/// The functions and constants of the C library.
#[allow(dead_code)]
mod c {
    /// A pointer in the standard ABI. MPICH's `int` is the low half of it, in registers and in memory.
    pub type Handle = usize;

    pub const SUCCESS: i32 = 0;

    unsafe extern "C" {
        #[link_name = "ringmesh_fortran_IS_MPICH"]
        pub safe static IS_MPICH: i32;
    }

    include!(concat!(env!("OUT_DIR"), "/c.rs"));
}

#[allow(unsafe_op_in_unsafe_fn, unused_variables, clippy::unnecessary_cast)]
mod entries {
    use std::ptr::null_mut;

    use crate::handles::handle;
    use crate::sections::{Cfi, Descriptor, Gfortran, Lifetime, Sections, pending};
    use crate::*;

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}

/// Stores an error code in `ierror`, which is optional in `mpi_f08`.
#[inline]
fn report(ierror: Option<&Integer>, code: i32) {
    if let Some(ierror) = ierror {
        ierror.set(code);
    }
}

/// The elements of an array argument. A negative length gives none, and is left for the C function to refuse.
#[inline]
unsafe fn elements<'a, T>(start: *const T, len: i64) -> &'a [Cell<T>] {
    // SAFETY: the program's promise; a `Cell<T>` is laid out as a `T`.
    if len > 0 { unsafe { std::slice::from_raw_parts(start.cast(), len as usize) } } else { &[] }
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
