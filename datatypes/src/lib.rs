//! Derived datatypes for ringmesh: type maps, packing and unpacking.
//!
//! A [`Datatype`] says which bytes of a buffer are sent, and in what order. It is compiled once into a few nested
//! loops, which pack or unpack any range of the message. Safe Rust reaches it through [`Sendable`] and
//! [`Receivable`] elements, and the [`Source`] and [`Sink`] buffers made of them.

mod basic;
mod copy;
mod error;
mod layout;
mod print;
mod safe;
mod typemap;

pub use basic::Basic;
pub use copy::copy_bytes;
pub use error::Error;
pub use layout::{Outline, is_ascending, outline};
pub use ringmesh_derive::{Receivable, Sendable};
pub use safe::{Items, Receivable, Region, Selection, Sendable, Sink, Source, View, ViewMut, pack, unpack};
pub use typemap::{Datatype, Distribution, Order, Signature};
