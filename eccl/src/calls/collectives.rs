//! The collectives in which all ranks give the same count.

use std::ffi::c_int;

use ringmesh_datatypes::Basic;
use ringmesh_engine::stream::Work;
use ringmesh_engine::{Buffer, Collective, Comm, Result};

use super::memory::Address;
use super::operators::reduction;
use super::{issue, rank_in};
use crate::abi::{Code, basic};
use crate::handles::Handle;

#[unsafe(export_name = "ringmesh_eccl__ecclBroadcast")]
extern "C" fn ecclBroadcast(
    send: Address,
    recv: Address,
    count: usize,
    datatype: c_int,
    root: c_int,
    comm: Handle,
    stream: Handle,
) -> Code {
    issue("ecclBroadcast", comm, stream, |comm| broadcast(comm, send, recv, count, datatype, root))
}

#[unsafe(export_name = "ringmesh_eccl__ecclBcast")]
extern "C" fn ecclBcast(
    buffer: Address,
    count: usize,
    datatype: c_int,
    root: c_int,
    comm: Handle,
    stream: Handle,
) -> Code {
    issue("ecclBcast", comm, stream, |comm| broadcast(comm, buffer, buffer, count, datatype, root))
}

#[inline(always)]
fn broadcast(comm: &Comm, send: Address, recv: Address, count: usize, datatype: c_int, root: c_int) -> Result<Work> {
    let (basic, root) = (basic(datatype)?, rank_in(comm, "root", root)?);
    let output = recv.blocks("recv", 1, count, basic)?;
    let input = if root == comm.rank() { send.blocks("send", 1, count, basic)? } else { output };
    let broadcast = Collective::Broadcast { buffer: output.buffer(), root };
    Ok(match input.unless_block(0, output)? {
        Some(input) => Work::after_copy(input, output.buffer(), broadcast),
        None => Work::Collective(broadcast),
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclAllReduce")]
extern "C" fn ecclAllReduce(
    send: Address,
    recv: Address,
    count: usize,
    datatype: c_int,
    op: c_int,
    comm: Handle,
    stream: Handle,
) -> Code {
    issue("ecclAllReduce", comm, stream, |comm| {
        let basic = basic(datatype)?;
        let output = recv.blocks("recv", 1, count, basic)?;
        let input = send.blocks("send", 1, count, basic)?.unless_block(0, output)?;
        reduction(comm, datatype, op, |reducer| Collective::Allreduce { input, output: output.buffer(), reducer })
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclReduce")]
extern "C" fn ecclReduce(
    send: Address,
    recv: Address,
    count: usize,
    datatype: c_int,
    op: c_int,
    root: c_int,
    comm: Handle,
    stream: Handle,
) -> Code {
    issue("ecclReduce", comm, stream, |comm| {
        let (basic, root) = (basic(datatype)?, rank_in(comm, "root", root)?);
        let input = send.blocks("send", 1, count, basic)?;
        let (input, output) = if root == comm.rank() {
            let output = recv.blocks("recv", 1, count, basic)?;
            (input.unless_block(0, output)?, output.buffer())
        } else {
            (Some(input.buffer()), Buffer::EMPTY)
        };
        reduction(comm, datatype, op, |reducer| Collective::Reduce { input, output, reducer, root })
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclReduceScatter")]
extern "C" fn ecclReduceScatter(
    send: Address,
    recv: Address,
    count: usize,
    datatype: c_int,
    op: c_int,
    comm: Handle,
    stream: Handle,
) -> Code {
    issue("ecclReduceScatter", comm, stream, |comm| {
        let basic = basic(datatype)?;
        let whole = send.blocks("send", comm.size(), count, basic)?;
        let (input, output) = match recv.blocks("recv", 1, count, basic)?.unless_block(comm.rank(), whole)? {
            Some(output) => (Some(whole.buffer()), output),
            None => (None, whole.buffer()),
        };
        reduction(comm, datatype, op, |reducer| Collective::ReduceScatter {
            input,
            output,
            reducer,
            counts: None,
            at_front: false,
        })
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclAllGather")]
extern "C" fn ecclAllGather(
    send: Address,
    recv: Address,
    count: usize,
    datatype: c_int,
    comm: Handle,
    stream: Handle,
) -> Code {
    issue("ecclAllGather", comm, stream, |comm| {
        let basic = basic(datatype)?;
        let whole = recv.blocks("recv", comm.size(), count, basic)?;
        let own = send.blocks("send", 1, count, basic)?;
        let allgather = |input| Collective::Allgather { input, output: whole.buffer() };
        if send == recv && comm.rank() != 0 {
            return Ok(Work::after_copy(own.buffer(), whole.block(comm.rank(), comm.size()).buffer(), allgather(None)));
        }
        Ok(Work::Collective(allgather(own.unless_block(comm.rank(), whole)?)))
    })
}

/// The buffers of a gather or a scatter: this rank's block unless it is in place, and the root's blocks of all ranks.
#[inline(always)]
fn own_and_whole(
    comm: &Comm,
    root: u32,
    (own, own_name): (Address, &str),
    (whole, whole_name): (Address, &str),
    count: usize,
    basic: Basic,
) -> Result<(Option<Buffer>, Buffer)> {
    let own = own.blocks(own_name, 1, count, basic)?;
    if root != comm.rank() {
        return Ok((Some(own.buffer()), Buffer::EMPTY));
    }
    let whole = whole.blocks(whole_name, comm.size(), count, basic)?;
    Ok((own.unless_block(root, whole)?, whole.buffer()))
}

#[unsafe(export_name = "ringmesh_eccl__ecclGather")]
extern "C" fn ecclGather(
    send: Address,
    recv: Address,
    count: usize,
    datatype: c_int,
    root: c_int,
    comm: Handle,
    stream: Handle,
) -> Code {
    issue("ecclGather", comm, stream, |comm| {
        let (basic, root) = (basic(datatype)?, rank_in(comm, "root", root)?);
        let (input, output) = own_and_whole(comm, root, (send, "send"), (recv, "recv"), count, basic)?;
        Ok(Work::Collective(Collective::Gather { input, output, root }))
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclScatter")]
extern "C" fn ecclScatter(
    send: Address,
    recv: Address,
    count: usize,
    datatype: c_int,
    root: c_int,
    comm: Handle,
    stream: Handle,
) -> Code {
    issue("ecclScatter", comm, stream, |comm| {
        let (basic, root) = (basic(datatype)?, rank_in(comm, "root", root)?);
        let (output, input) = own_and_whole(comm, root, (recv, "recv"), (send, "send"), count, basic)?;
        Ok(Work::Collective(Collective::Scatter { input, output, root }))
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclAllToAll")]
extern "C" fn ecclAllToAll(
    send: Address,
    recv: Address,
    count: usize,
    datatype: c_int,
    comm: Handle,
    stream: Handle,
) -> Code {
    issue("ecclAllToAll", comm, stream, |comm| {
        let basic = basic(datatype)?;
        let output = recv.blocks("recv", comm.size(), count, basic)?;
        let input = send.blocks("send", comm.size(), count, basic)?.unless_block(0, output)?;
        Ok(Work::Collective(Collective::AllToAll { input, output: output.buffer() }))
    })
}
