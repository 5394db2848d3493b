//! Datatypes for safe Rust: element types, buffers of them, and checked views of slices.

mod buffer;
mod element;
#[cfg(feature = "ndarray")]
mod ndarray;
mod view;

pub use buffer::{Items, Region, Sink, Source, pack, unpack};
pub use element::{Receivable, Sendable};
pub use view::{Selection, View, ViewMut};
