//! The three ways in which a call describes one block per peer.

use ringmesh_engine::Buffer;

use crate::abi::*;
use crate::datatype::{self, named};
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

impl Blocks {
    pub fn address(self) -> Address {
        let (Blocks::Even(address, ..) | Blocks::Varied(address, ..) | Blocks::Typed(address, ..)) = self;
        address
    }

    /// The first `len` blocks.
    pub fn list(self, len: usize) -> Result<Vec<Buffer>> {
        self.map(len, |_, block| block)
    }

    /// What `convert` makes of each of them and its index.
    #[inline(always)]
    pub fn map<T>(self, len: usize, convert: impl Fn(usize, Buffer) -> T) -> Result<Vec<T>> {
        let types = if let Blocks::Typed(.., types) = self { types.to_vec(len)? } else { Vec::new() };
        let mut converted = Vec::with_capacity(len);
        for index in 0..len {
            let block = match self {
                Blocks::Even(address, count, datatype) => {
                    block(address, (index as i64).saturating_mul(count), count, datatype)
                }
                Blocks::Varied(address, counts, displacements, datatype) => {
                    block(address, displacements.get(index)?, counts.get(index)?, datatype)
                }
                Blocks::Typed(address, counts, displacements, _) => {
                    address.offset(displacements.get(index)? as isize).buffer(counts.get(index)?, types[index])
                }
            };
            converted.push(convert(index, block?));
        }
        Ok(converted)
    }
}

/// `count` elements that start `displacement` elements from `address`.
#[inline(always)]
fn block(address: Address, displacement: i64, count: i64, datatype: DatatypeHandle) -> Result<Buffer> {
    let extent = match named::scalar(datatype) {
        _ if count <= 0 => 0,
        Some(scalar) => scalar.basic.size() as isize,
        None => datatype::get(datatype)?.layout().extent(),
    };
    let too_far = || Error::new(ERR_ARG, format!("a displacement of {displacement} lies outside all memory"));
    address.offset(extent.checked_mul(displacement as isize).ok_or_else(too_far)?).buffer(count, datatype)
}
