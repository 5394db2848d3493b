//! Making and merging intercommunicators.

use ringmesh_engine::caller::Caller;
use ringmesh_engine::inter::{Bridge, Intercomm};
use ringmesh_engine::{Call, ErrorKind};

use super::create::hand_out_rootless;
use super::{Communicator, get, label};
use crate::abi::*;
use crate::environment::lifecycle::running_engine;
use crate::errors::{Error, Result, ensure, index, natural};
use crate::group;

/// The only argument that the engine refuses is a pair of groups that overlap.
fn adopt(made: ringmesh_engine::Result<Intercomm>) -> Result<Option<Communicator>> {
    match made {
        Err(error) if error.kind() == ErrorKind::InvalidArgument => Err(Error::new(ERR_GROUP, error.to_string())),
        made => Ok(Some(Communicator::between(made?))),
    }
}

fn bridge_over(comm: CommHandle, remote_leader: i32, tag: i32) -> Result<Bridge> {
    let comm = get(comm)?;
    natural(tag, ERR_TAG, "tag")?;
    Ok(Bridge::new(&comm.engine, comm.peers.member(remote_leader, ERR_RANK, "remote_leader")?, tag))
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
    let leader = local.local.member(local_leader, ERR_RANK, "local_leader")?;
    let bridge = (local.rank == leader).then(|| bridge_over(bridge, remote_leader, tag)).transpose();
    let made = Intercomm::create(Caller::new(&local.engine, call), leader, *bridge.as_ref().unwrap_or(&None));
    bridge?;
    local.hand_out_child(adopt(made)?, new)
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
    let (engine, local, remote) = (running_engine()?, group::get(local)?, group::get(remote)?);
    if local.is_empty() || remote.is_empty() {
        return hand_out_rootless(None, SESSION_NULL, info, errhandler, new);
    }
    index(local_leader, local.len(), ERR_RANK, "local_leader")?;
    index(remote_leader, remote.len(), ERR_RANK, "remote_leader")?;
    ensure(local.contains(&engine.rank()), ERR_GROUP, || "this process is not in local_group".to_owned())?;
    let made = Intercomm::of_groups(engine, &local, &remote, label(("from groups", tag.bytes()?)));
    hand_out_rootless(adopt(made)?, local.session, info, errhandler, new)
}

pub fn intercomm_merge(comm: CommHandle, high: i32, new: Out<CommHandle>, call: Call) -> Result<()> {
    let comm = get(comm)?;
    comm.ensure_inter()?;
    let merged = comm.intercomm().merge(Caller::new(&comm.engine, call), high != 0)?;
    comm.hand_out_child(Some(Communicator::new(merged)), new)
}
