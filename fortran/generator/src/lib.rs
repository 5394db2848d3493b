//! Turns the tables in `mpi/table` into the parts of the Fortran bindings.
//!
//! `procedures` says what each C function looks like in Fortran, and the other modules write that out. A row that
//! they cannot make sense of is a panic, which fails the build.

mod callbacks;
mod constants;
mod entries;
mod front;
mod imports;
mod modules;
mod procedures;

pub use constants::mpif_h;
pub use entries::rust_entries;
pub use front::{front_data, front_functions};
pub use imports::rust_imports;
pub use modules::modules;

/// A set of handle values, constants and layouts.
#[derive(Clone, Copy, PartialEq)]
pub enum Abi {
    /// That of MPI-5.0, which `mpifort` builds for.
    Standard,
    /// MPICH's, for programs that are already built.
    Mpich,
}

impl Abi {
    /// `None` if this ABI lacks the constant.
    fn value(self, constant: &ringmesh_mpi_table::Constant) -> Option<i64> {
        if self == Abi::Standard { Some(constant.standard()) } else { constant.mpich }
    }
}

fn join(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}
