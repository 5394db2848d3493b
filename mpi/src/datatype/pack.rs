//! `MPI_Pack` and `MPI_Unpack`. Packed data is the bare bytes in type-map order.

use super::get;
use crate::abi::*;
use crate::comm;
use crate::errors::{Error, Result, ensure, natural};

/// Hands `action` the next `len` bytes of a packed buffer of `size` bytes, then moves `position` past them.
pub(super) fn advance(
    packed: Address,
    size: i64,
    position: CountOut,
    len: usize,
    action: impl FnOnce(Address) -> Result<()>,
) -> Result<()> {
    let name = packed.name;
    let size = natural(size, ERR_ARG, format_args!("the size of {name}"))?;
    let start = natural(position.get(), ERR_ARG, "position")?;
    ensure(start.saturating_add(len) <= size, ERR_TRUNCATE, || {
        format!("{len} bytes at position {start} do not fit in the {size} bytes of {name}")
    })?;
    ensure(len == 0 || packed.may_be_mapped(), ERR_BUFFER, || format!("{name} is a null pointer"))?;
    action(packed.offset(start as isize))?;
    position.set(start + len);
    Ok(())
}

/// The bytes of `count` elements of `size` bytes each.
pub(super) fn total(count: i64, size: usize) -> Result<usize> {
    let bytes = natural(count, ERR_COUNT, "the count")?.checked_mul(size).filter(|&bytes| bytes <= isize::MAX as usize);
    bytes.ok_or_else(|| Error::new(ERR_COUNT, format!("the count is {count}: no memory is that large")))
}

pub fn pack(
    input: Address,
    count: i64,
    datatype: DatatypeHandle,
    output: Address,
    size: i64,
    position: CountOut,
    comm: CommHandle,
) -> Result<()> {
    comm::get(comm)?;
    let input = input.buffer(count, datatype)?;
    advance(output, size, position, input.len(), |packed| {
        packed.buffer(input.len() as i64, BYTE)?.copy_from(&input);
        Ok(())
    })
}

pub fn unpack(
    input: Address,
    size: i64,
    position: CountOut,
    output: Address,
    count: i64,
    datatype: DatatypeHandle,
    comm: CommHandle,
) -> Result<()> {
    comm::get(comm)?;
    let output = output.buffer(count, datatype)?;
    advance(input, size, position, output.len(), |packed| {
        output.copy_from(&packed.buffer(output.len() as i64, BYTE)?);
        Ok(())
    })
}

pub fn pack_size(count: i64, datatype: DatatypeHandle, comm: CommHandle, size: CountOut) -> Result<()> {
    comm::get(comm)?;
    size.set(total(count, get(datatype)?.layout().size())?);
    Ok(())
}
