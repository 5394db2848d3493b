//! Derived datatypes for ringmesh: type maps, packing and unpacking.

mod basic;

pub use basic::Basic;
