//! The C side: constants, handles, and safe wrappers for what a C caller passes.
//!
//! Only the generated exports make wrappers of raw pointers. By calling one, a program promises what the standard
//! demands of its pointers. That promise travels with the wrapper, so using one is safe. A wrapper is kept only as
//! long as the standard lets the library use the pointer.

pub mod callback;
mod handle;
mod pointer;
mod status;
mod text;
mod translate;
mod values;

pub use callback::Callback;
pub use constants::*;
pub use handle::*;
pub use pointer::{Address, Array, ArrayOut, CountOut, Counts, Deferred, Out};
pub use status::StatusOut;
pub use text::{Strings, Text, TextOut};
pub use translate::{Abi, Translated, kind};
pub use values::{Elements, Values};

/// Which form of a function was called.
#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    /// The one with `int` counts.
    Int,
    /// The one that ends in `_c`.
    Large,
}

// The header needs every constant, the library only some.
#[allow(dead_code)]
mod constants {
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

#[allow(
    non_snake_case,
    unsafe_op_in_unsafe_fn,
    unused_variables,
    clippy::useless_conversion,
    clippy::redundant_closure
)]
mod exports {
    use ringmesh_engine::Call;

    use super::pointer::out;
    use super::translate::{StandIn, swap_special_address};
    use super::*;
    use crate::errors::{Blame, guarded, unsupported};
    use crate::request::{Form, Mode};

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}
