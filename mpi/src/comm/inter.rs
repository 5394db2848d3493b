//! Making and merging intercommunicators.

use ringmesh_engine::{Call, Comm};

use super::create::hand_out_rootless;
use super::{Communicator, get, label};
use crate::abi::*;
use crate::collective::internal::{allgather, broadcast_list};
use crate::environment::lifecycle::{engine, running_engine};
use crate::errors::{Error, Result, ensure, index, natural};
use crate::group;

/// Both groups get the same communicator, because both put the one with the lower first member first.
fn join(local: &[u32], remote: &[u32], label: u64) -> Result<Communicator> {
    if let Some(member) = group::select(local, remote, true).first() {
        return Err(Error::new(ERR_GROUP, format!("world rank {member} is in both groups")));
    }
    let (low, high) = if local < remote { (local, remote) } else { (remote, local) };
    Ok(Communicator::between(engine().comm_of(&[low, high].concat(), label), low.len() as u32))
}

/// What a leader tells its group: the tag, then the members of the other group.
///
/// The two leaders talk over a communicator of their own, so no receive of the program's can take their messages.
fn meet_remote_leader(members: &[u32], bridge: CommHandle, remote: i32, tag: i32, call: Call) -> Result<Vec<u32>> {
    let bridge = get(bridge)?;
    natural(tag, ERR_TAG, "tag")?;
    let other = bridge.engine.world_ranks()[bridge.peers.member(remote, ERR_RANK, "remote_leader")? as usize];
    ensure(!members.contains(&other), ERR_RANK, || format!("remote_leader is {remote}, which is in the local group"))?;
    let me = engine().rank();
    let pair: Comm = engine().comm_of(&[me.min(other), me.max(other)], label(("leaders", bridge.engine.id(), tag)));
    let lists = [broadcast_list(&pair, 0, members, call)?, broadcast_list(&pair, 1, members, call)?];
    Ok([&[tag as u32], lists[1 - pair.rank() as usize].as_slice()].concat())
}

pub fn intercomm_create(
    local: CommHandle,
    local_leader: i32,
    bridge: CommHandle,
    remote_leader: i32,
    tag: i32,
    new: Out<CommHandle>,
    call: Call,
) -> Result<()> {
    let local = get(local)?;
    local.ensure_intra()?;
    let (leader, members) = (local.local.member(local_leader, ERR_RANK, "local_leader")?, local.members(local.local));
    let met =
        if local.rank == leader { meet_remote_leader(members, bridge, remote_leader, tag, call) } else { Ok(vec![]) };
    // A leader that failed sends nothing, so that its group fails too and does not wait.
    let news = broadcast_list(&local.engine, leader, met.as_deref().unwrap_or_default(), call)?;
    met?;
    let failed = || Error::new(ERR_OTHER, format!("the local leader, rank {leader}, could not reach the remote one"));
    let (tag, remote) = news.split_first().ok_or_else(failed)?;
    local.hand_out_child(Some(join(members, remote, label(("inter", tag)))?), new)
}

pub fn intercomm_create_from_groups(
    local: GroupHandle,
    local_leader: i32,
    remote: GroupHandle,
    remote_leader: i32,
    tag: Text,
    info: InfoHandle,
    errhandler: ErrhandlerHandle,
    new: Out<CommHandle>,
) -> Result<()> {
    let (me, local, remote) = (running_engine()?.rank(), group::get(local)?, group::get(remote)?);
    if local.is_empty() || remote.is_empty() {
        return hand_out_rootless(None, info, errhandler, new);
    }
    index(local_leader, local.len(), ERR_RANK, "local_leader")?;
    index(remote_leader, remote.len(), ERR_RANK, "remote_leader")?;
    ensure(local.contains(&me), ERR_GROUP, || "this process is not in local_group".to_owned())?;
    hand_out_rootless(Some(join(&local, &remote, label(("from groups", tag.bytes()?)))?), info, errhandler, new)
}

pub fn intercomm_merge(comm: CommHandle, high: i32, new: Out<CommHandle>, call: Call) -> Result<()> {
    let comm = get(comm)?;
    comm.ensure_inter()?;
    let wishes = allgather(&comm.engine, u32::from(high != 0), call)?;
    let mut sides = [comm.local, comm.peers];
    sides.sort_by_key(|side| (wishes[side.first as usize], side.first));
    let order: Vec<_> = sides.into_iter().flat_map(|side| side.ranks()).collect();
    comm.hand_out_child(comm.engine.subset(&order).map(Communicator::new), new)
}
