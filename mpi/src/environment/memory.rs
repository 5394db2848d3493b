//! Memory from the library, and arithmetic on addresses.

use crate::abi::*;
use crate::errors::{Result, ensure, natural};
use crate::info::Info;

/// A cache line, so that buffers of different threads never share one.
const ALIGNMENT: usize = 64;

/// The alignment that the hint `mpi_minimum_memory_alignment` asks for, if it is a usable one.
pub fn wanted_alignment(info: &Info) -> usize {
    let hint = info.text("mpi_minimum_memory_alignment").and_then(|text| text.parse::<usize>().ok());
    hint.filter(|alignment| alignment.is_power_of_two()).map_or(ALIGNMENT, |alignment| alignment.max(ALIGNMENT))
}

pub fn alloc_mem(size: i64, info: InfoHandle, baseptr: Address) -> Result<()> {
    let (size, baseptr) = (natural(size, ERR_ARG, "size")?, baseptr.pointer_variable()?);
    let alignment = wanted_alignment(&Info::hints(info)?);
    let mut memory = std::ptr::null_mut();
    // SAFETY: the pointer is to a live variable.
    let failure = unsafe { libc::posix_memalign(&mut memory, alignment, size) };
    ensure(failure == 0, ERR_NO_MEM, || format!("cannot allocate {size} bytes"))?;
    baseptr.set(memory as usize);
    Ok(())
}

pub fn free_mem(base: Address) -> Result<()> {
    // SAFETY: the standard demands an address from `MPI_Alloc_mem`.
    unsafe { libc::free(base.pointer().cast()) };
    Ok(())
}

pub fn get_address(location: Address, address: Out<i64>) -> Result<()> {
    address.set(location.value() as i64);
    Ok(())
}

pub fn aint_add(base: i64, displacement: i64) -> i64 {
    base.wrapping_add(displacement)
}

pub fn aint_diff(first: i64, second: i64) -> i64 {
    first.wrapping_sub(second)
}
