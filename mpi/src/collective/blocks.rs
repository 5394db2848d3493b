//! The ways in which a call describes one block per peer.

use ringmesh_engine::Buffer;
use ringmesh_engine::exchange::Transfers;

use crate::abi::*;
use crate::datatype::{self, named};
use crate::errors::{Error, Result};

#[derive(Clone, Copy)]
pub enum Blocks {
    /// The same block for all.
    Same(Address, i64, DatatypeHandle),
    /// An address, and one count and type for all, with each block after the one before.
    Even(Address, i64, DatatypeHandle),
    /// The `v` forms: counts, and displacements in elements.
    Varied(Address, Counts, Counts, DatatypeHandle),
    /// The `w` forms: counts, displacements in bytes, and types.
    Typed(Address, Counts, Counts, Values<DatatypeKind>),
}

impl Blocks {
    pub fn address(self) -> Address {
        let (Blocks::Same(address, ..)
        | Blocks::Even(address, ..)
        | Blocks::Varied(address, ..)
        | Blocks::Typed(address, ..)) = self;
        address
    }

    /// The blocks with these indices, each with the rank that follows its index. There are at most `most`.
    #[inline(always)]
    pub fn assign(self, ranks: impl Iterator<Item = (usize, u32)>, most: usize) -> Result<Transfers> {
        let mut transfers = Vec::with_capacity(most);
        match self {
            Blocks::Same(address, count, datatype) => {
                for (_, rank) in ranks {
                    transfers.push((rank, address.buffer(count, datatype)?));
                }
            }
            Blocks::Even(address, count, datatype) => {
                for (index, rank) in ranks {
                    transfers.push((rank, block(address, (index as i64).saturating_mul(count), count, datatype)?));
                }
            }
            Blocks::Varied(address, counts, displacements, datatype) => {
                for (index, rank) in ranks {
                    transfers.push((rank, block(address, displacements.get(index)?, counts.get(index)?, datatype)?));
                }
            }
            Blocks::Typed(address, counts, displacements, types) => {
                for (index, rank) in ranks {
                    let (start, datatype) = (displacements.get(index)? as isize, types.elements(most)?.get(index));
                    transfers.push((rank, address.offset(start).buffer(counts.get(index)?, datatype)?));
                }
            }
        }
        Ok(transfers)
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
