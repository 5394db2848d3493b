//! The three ways in which a call describes one block per peer.

use ringmesh_engine::Buffer;

use crate::abi::*;
use crate::datatype;
use crate::errors::{Error, Result};

#[derive(Clone, Copy)]
pub enum Blocks {
    /// An address, and one count and type for all, with each block after the one before.
    Even(Address, i64, DatatypeHandle),
    /// The `v` forms: counts, and displacements in elements.
    Varied(Address, Counts, Counts, DatatypeHandle),
    /// The `w` forms: counts, displacements in bytes, and types.
    Typed(Address, Counts, Counts, Values<DatatypeKind>),
}

/// `count` elements that start `displacement` elements from `address`.
fn block(address: Address, displacement: i64, count: i64, datatype: DatatypeHandle) -> Result<Buffer> {
    if count <= 0 {
        return address.buffer(count, datatype);
    }
    let too_far = || Error::new(ERR_ARG, format!("a displacement of {displacement} lies outside all memory"));
    let bytes = datatype::get(datatype)?.layout().extent().checked_mul(displacement as isize).ok_or_else(too_far)?;
    address.offset(bytes).buffer(count, datatype)
}

impl Blocks {
    pub fn address(self) -> Address {
        let (Blocks::Even(address, ..) | Blocks::Varied(address, ..) | Blocks::Typed(address, ..)) = self;
        address
    }

    /// The first `len` blocks.
    pub fn list(self, len: usize) -> Result<Vec<Buffer>> {
        match self {
            Blocks::Even(address, count, datatype) => {
                (0..len as i64).map(|index| block(address, index.saturating_mul(count), count, datatype)).collect()
            }
            Blocks::Varied(address, counts, displacements, datatype) => {
                let places = displacements.to_vec(len)?.into_iter().zip(counts.to_vec(len)?);
                places.map(|(displacement, count)| block(address, displacement, count, datatype)).collect()
            }
            Blocks::Typed(address, counts, displacements, types) => {
                let places = displacements.to_vec(len)?.into_iter().zip(counts.to_vec(len)?).zip(types.to_vec(len)?);
                places
                    .map(|((bytes, count), datatype)| address.offset(bytes as isize).buffer(count, datatype))
                    .collect()
            }
        }
    }
}
