//! Blocking collectives on the library's own values, for calls that make communicators.

use bytemuck::Pod;
use ringmesh_datatypes::Basic;
use ringmesh_engine::{Buffer, Call, Collective, Comm};

use super::exchange;
use crate::errors::Result;

/// # Safety
/// The buffer is only read, and only while `values` is borrowed.
unsafe fn source<T: Pod>(values: &[T]) -> Buffer {
    // SAFETY: the caller's promise.
    unsafe { Buffer::of(values.as_ptr().cast(), size_of_val(values), Basic::Byte) }
}

/// # Safety
/// The buffer is used only before `values` is touched again.
unsafe fn sink<T: Pod>(values: &mut [T]) -> Buffer {
    // SAFETY: the caller's promise; any bytes are a valid `T`.
    unsafe { Buffer::of(values.as_mut_ptr().cast_const().cast(), size_of_val(values), Basic::Byte) }
}

/// Every rank's value.
pub fn allgather<T: Pod>(comm: &Comm, value: T, call: Call) -> Result<Vec<T>> {
    let mut all = vec![value; comm.size() as usize];
    // SAFETY: the collective ends within this statement.
    comm.run(call, &Collective::Allgather { input: None, output: unsafe { sink(&mut all) } })?;
    Ok(all)
}

/// The root's list.
pub fn broadcast_list<T: Pod>(comm: &Comm, root: u32, list: &[T], call: Call) -> Result<Vec<T>> {
    let (mut list, mut len) = (list.to_vec(), [list.len()]);
    // SAFETY: the collective ends within this statement.
    comm.run(call, &Collective::Broadcast { buffer: unsafe { sink(&mut len) }, root })?;
    list.resize(len[0], T::zeroed());
    // SAFETY: as above.
    comm.run(call, &Collective::Broadcast { buffer: unsafe { sink(&mut list) }, root })?;
    Ok(list)
}

/// Sends each rank its list, and returns the list from each.
pub fn exchange_lists<T: Pod>(comm: &Comm, outgoing: &[Vec<T>], call: Call) -> Result<Vec<Vec<T>>> {
    let mut lens: Vec<_> = outgoing.iter().map(Vec::len).collect();
    // SAFETY: the collective ends within this statement.
    comm.run(call, &Collective::AllToAll { input: None, output: unsafe { sink(&mut lens) } })?;
    let mut incoming: Vec<_> = lens.into_iter().map(|len| vec![T::zeroed(); len]).collect();
    // SAFETY: the buffers are used only by the blocking collective below.
    let (sends, receives) = unsafe {
        (
            (0..).zip(outgoing.iter().map(|list| source(list))).collect(),
            (0..).zip(incoming.iter_mut().map(|list| sink(list))).collect(),
        )
    };
    comm.run(call, &exchange(sends, receives))?;
    Ok(incoming)
}
