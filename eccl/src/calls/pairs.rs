//! Sends and receives.

use std::ffi::c_int;

use ringmesh_engine::stream::Work;

use super::memory::Address;
use super::{issue, rank_in};
use crate::abi::{Code, element};
use crate::handles::Handle;

#[unsafe(export_name = "ringmesh_eccl__ecclSend")]
extern "C" fn ecclSend(
    send: Address,
    count: usize,
    datatype: c_int,
    peer: c_int,
    comm: Handle,
    stream: Handle,
) -> Code {
    issue("ecclSend", comm, stream, |comm| {
        let (element, to) = (element(datatype)?, rank_in(comm, "peer", peer)?);
        Ok(Work::typed_send(send.blocks("send", 1, count, element.stored_as())?.buffer(), to, element))
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclRecv")]
extern "C" fn ecclRecv(
    recv: Address,
    count: usize,
    datatype: c_int,
    peer: c_int,
    comm: Handle,
    stream: Handle,
) -> Code {
    issue("ecclRecv", comm, stream, |comm| {
        let (element, from) = (element(datatype)?, rank_in(comm, "peer", peer)?);
        Ok(Work::TypedReceive { output: recv.blocks("recv", 1, count, element.stored_as())?.buffer(), from, element })
    })
}
