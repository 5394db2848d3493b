//! The collectives with a count and a displacement for each rank.

use std::ffi::c_int;

use ringmesh_datatypes::Basic;
use ringmesh_engine::stream::Work;
use ringmesh_engine::{Collective, Comm, Pattern, Result};

use super::issue;
use super::memory::{Address, Elements, overlap};
use crate::abi::{Code, basic};
use crate::error::invalid;
use crate::handles::Handle;

/// An array with a number for each rank. Only C makes one.
#[repr(transparent)]
struct PerRank(*const usize);

impl PerRank {
    fn read(&self, name: &str, comm: &Comm) -> Result<&[usize]> {
        if self.0.is_null() {
            return Err(invalid(format!("{name} is null, but must have an entry for each rank")));
        }
        // SAFETY: C's promise.
        Ok(unsafe { std::slice::from_raw_parts(self.0, comm.size() as usize) })
    }
}

fn blocks(name: &str, base: Address, counts: &[usize], displacements: &[usize], basic: Basic) -> Result<Vec<Elements>> {
    counts.iter().zip(displacements).map(|(&count, &skip)| base.at(name, skip, count, basic)).collect()
}

/// Both lists are by rank. If this rank's block is the same in both, it stays in place.
fn exchange(comm: &Comm, sends: Vec<Elements>, receives: Vec<Elements>, pattern: Pattern) -> Result<Work> {
    let (sent, expected) = (sends[comm.rank() as usize].bytes(), receives[comm.rank() as usize].bytes());
    if sent.len() != expected.len() {
        return Err(invalid(format!("this rank sends itself {} bytes, but expects {}", sent.len(), expected.len())));
    }
    let moves = |&(rank, _): &(u32, Elements)| rank != comm.rank() || sent != expected;
    let [sends, receives] = [sends, receives].map(|blocks| Vec::from_iter((0..).zip(blocks).filter(moves)));
    check_apart(&sends, &receives)?;
    let buffers = |blocks: Vec<(u32, Elements)>| blocks.iter().map(|&(rank, block)| (rank, block.buffer())).collect();
    Ok(Work::Collective(Collective::exchange(buffers(sends), buffers(receives)).following(pattern, comm.size())))
}

/// A block that is written may overlap no other.
fn check_apart(read: &[(u32, Elements)], written: &[(u32, Elements)]) -> Result<()> {
    let marked = read.iter().map(|block| (block.1.bytes(), false));
    let mut blocks = Vec::from_iter(marked.chain(written.iter().map(|block| (block.1.bytes(), true))));
    blocks.retain(|(bytes, _)| !bytes.is_empty());
    blocks.sort_unstable_by_key(|(bytes, _)| bytes.start);
    let (mut used_until, mut written_until) = (0, 0);
    for (bytes, is_written) in blocks {
        if bytes.start < if is_written { used_until } else { written_until } {
            return Err(overlap());
        }
        used_until = used_until.max(bytes.end);
        written_until = if is_written { bytes.end } else { written_until };
    }
    Ok(())
}

#[unsafe(export_name = "ringmesh_eccl__ecclAllGatherv")]
extern "C" fn ecclAllGatherv(
    send: Address,
    recv: Address,
    recvcounts: PerRank,
    displs: PerRank,
    datatype: c_int,
    comm: Handle,
    stream: Handle,
) -> Code {
    issue("ecclAllGatherv", comm, stream, |comm| {
        let (basic, counts) = (basic(datatype)?, recvcounts.read("recvcounts", comm)?);
        let own = send.blocks("send", 1, counts[comm.rank() as usize], basic)?;
        let receives = blocks("recv", recv, counts, displs.read("displs", comm)?, basic)?;
        let longest = receives.iter().map(|block| block.bytes().len()).max();
        exchange(comm, vec![own; counts.len()], receives, Pattern::Allgather { longest })
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclAllToAllv")]
extern "C" fn ecclAllToAllv(
    send: Address,
    sendcounts: PerRank,
    sdispls: PerRank,
    recv: Address,
    recvcounts: PerRank,
    rdispls: PerRank,
    datatype: c_int,
    comm: Handle,
    stream: Handle,
) -> Code {
    issue("ecclAllToAllv", comm, stream, |comm| {
        let basic = basic(datatype)?;
        let sends = blocks("send", send, sendcounts.read("sendcounts", comm)?, sdispls.read("sdispls", comm)?, basic)?;
        let (counts, displacements) = (recvcounts.read("recvcounts", comm)?, rdispls.read("rdispls", comm)?);
        exchange(comm, sends, blocks("recv", recv, counts, displacements, basic)?, Pattern::AllToAll)
    })
}
