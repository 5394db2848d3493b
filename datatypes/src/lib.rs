//! Derived datatypes for ringmesh: type maps, packing and unpacking.

mod basic;
mod copy;
mod error;
mod layout;
mod typemap;

pub use basic::Basic;
pub use error::Error;
pub use typemap::{Datatype, Distribution, Order, Signature};
