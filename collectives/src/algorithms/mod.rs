//! The algorithms, one per file, each with its cost in the header.
//!
//! P is the number of ranks, n the bytes of the vector and b those of a block; logarithms are to base 2, rounded up.
//! Bytes are those that the busiest rank sends. Beside each algorithm stands its time under the cost model.

pub(crate) mod bruck;
pub(crate) mod direct;
pub(crate) mod dissemination;
pub(crate) mod doubling;
pub(crate) mod halving;
pub(crate) mod hierarchical;
pub(crate) mod pairwise;
pub(crate) mod relay;
pub(crate) mod ring;
pub(crate) mod scan;
pub(crate) mod sharded;
pub(crate) mod star;
pub(crate) mod tree;
