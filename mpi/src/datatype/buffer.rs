//! From an address, a count and a datatype to a buffer of the engine's.

use ringmesh_engine::Buffer;

use super::{committed, named};
use crate::abi::*;
use crate::errors::{Error, Result, ensure, natural};

/// This many of the largest scalars, of 32 bytes, still fit in an `isize`.
const SURELY_FITS: i64 = 1 << 57;

impl Address {
    /// The `count` elements of `datatype` here. The standard keeps them valid until the operation ends.
    #[inline(always)]
    pub fn buffer(self, count: i64, datatype: DatatypeHandle) -> Result<Buffer> {
        match named::scalar(datatype) {
            Some(scalar) if (0..SURELY_FITS).contains(&count) && (self.may_be_mapped() || count == 0) => {
                // SAFETY: the promise that came with the address.
                Ok(unsafe { Buffer::of(self.pointer(), count as usize, scalar.basic) })
            }
            _ => self.general_buffer(count, datatype),
        }
    }

    /// `blocks` times `count` elements, one block after another.
    #[inline(always)]
    pub fn blocks(self, count: i64, datatype: DatatypeHandle, blocks: u32) -> Result<Buffer> {
        self.buffer(if count < 0 { count } else { count.saturating_mul(blocks.into()) }, datatype)
    }

    #[inline(never)]
    fn general_buffer(self, count: i64, handle: DatatypeHandle) -> Result<Buffer> {
        let name = self.name;
        let count = natural(count, ERR_COUNT, format_args!("the count of {name}"))?;
        // Programs pass no type for the blocks that they do not use.
        if count == 0 && handle == DATATYPE_NULL {
            return Ok(Buffer::EMPTY);
        }
        let datatype = committed(handle)?;
        let too_large = || Error::new(ERR_COUNT, format!("the count of {name} is {count}: no memory is that large"));
        let touched = datatype.layout().byte_range(count).ok_or_else(too_large)?;
        // A null address is MPI_BOTTOM if the type's displacements are addresses.
        ensure(touched.is_empty() || self.offset(touched.start).may_be_mapped(), ERR_BUFFER, || {
            let what = if self.is_in_place() { "MPI_IN_PLACE, which is not allowed here" } else { "a null pointer" };
            format!("{name} is {what}")
        })?;
        // SAFETY: the promise that came with the address.
        Ok(unsafe { Buffer::typed(self.pointer(), count, datatype.layout()) })
    }
}
