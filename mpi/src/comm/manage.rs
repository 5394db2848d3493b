//! Asking about communicators and freeing them; their names, hints and error handlers.

use ringmesh_engine::{Call, Collective};

use super::{COMMUNICATORS, PARENT, get};
use crate::abi::callback::HandleError;
use crate::abi::*;
use crate::environment::lifecycle::ensure_running;
use crate::errors::handler::{self, Handler};
use crate::errors::{Blame, Error, Result};
use crate::group;
use crate::info::Info;
use crate::objects::{Name, lock};

/// The standard's hints with their defaults. The assertions are remembered, but matching is as fast without them.
const KNOWN_HINTS: [(&str, &str); 6] = [
    ("mpi_assert_no_any_tag", "false"),
    ("mpi_assert_no_any_source", "false"),
    ("mpi_assert_exact_length", "false"),
    ("mpi_assert_allow_overtaking", "false"),
    ("mpi_assert_strict_persistent_collective_ordering", "false"),
    ("mpi_memory_alloc_kinds", "mpi,system"),
];

pub fn comm_rank(comm: CommHandle, rank: Out<i32>) -> Result<()> {
    rank.set(get(comm)?.rank as i32);
    Ok(())
}

pub fn comm_size(comm: CommHandle, size: Out<i32>) -> Result<()> {
    size.set(get(comm)?.local.len as i32);
    Ok(())
}

pub fn comm_group(comm: CommHandle, group: Out<GroupHandle>) -> Result<()> {
    let comm = get(comm)?;
    group::hand_out_in(comm.session, comm.members(comm.local).to_vec(), group)
}

pub fn comm_test_inter(comm: CommHandle, flag: Out<i32>) -> Result<()> {
    flag.set(get(comm)?.is_inter().into());
    Ok(())
}

pub fn comm_remote_size(comm: CommHandle, size: Out<i32>) -> Result<()> {
    let comm = get(comm)?;
    comm.ensure_inter()?;
    size.set(comm.peers.len as i32);
    Ok(())
}

pub fn comm_remote_group(comm: CommHandle, group: Out<GroupHandle>) -> Result<()> {
    let comm = get(comm)?;
    comm.ensure_inter()?;
    group::hand_out_in(comm.session, comm.members(comm.peers).to_vec(), group)
}

pub fn comm_compare(first: CommHandle, second: CommHandle, result: Out<i32>) -> Result<()> {
    let (first, second) = (get(first)?, get(second)?);
    let local = group::compare(first.members(first.local), second.members(second.local));
    let remote = group::compare(first.members(first.peers), second.members(second.peers));
    // The results are numbered from the most alike to the least.
    result.set(if first.handle == second.handle { IDENT } else { local.max(remote).max(CONGRUENT) });
    Ok(())
}

pub fn comm_get_parent(parent: Out<CommHandle>) -> Result<()> {
    ensure_running()?;
    parent.set(*lock(&PARENT));
    Ok(())
}

pub fn comm_get_name(comm: CommHandle, name: TextOut, length: Out<i32>) -> Result<()> {
    if comm == COMM_NULL { Name::new(comm).get(name, length) } else { get(comm)?.name.get(name, length) }
}

pub fn comm_set_name(comm: CommHandle, name: Text) -> Result<()> {
    get(comm)?.name.set(name)
}

fn effective_hints(given: &Info) -> Info {
    let mut hints: Info = KNOWN_HINTS.into_iter().collect();
    hints.update_known(given);
    hints
}

pub fn comm_get_info(comm: CommHandle, info: Out<InfoHandle>) -> Result<()> {
    effective_hints(&lock(&get(comm)?.hints)).hand_out(info)
}

pub fn comm_set_info(comm: CommHandle, info: InfoHandle) -> Result<()> {
    let (comm, given) = (get(comm)?, Info::hints(info)?);
    let mut hints = lock(&comm.hints);
    *hints = effective_hints(&hints);
    hints.update_known(&given);
    Ok(())
}

pub fn comm_create_errhandler(function: Callback<HandleError>, errhandler: Out<ErrhandlerHandle>) -> Result<()> {
    handler::create::<CommKind>(function, errhandler)
}

pub fn comm_get_errhandler(comm: CommHandle, errhandler: Out<ErrhandlerHandle>) -> Result<()> {
    errhandler.set(get(comm)?.errors.handler().hand_out());
    Ok(())
}

pub fn comm_set_errhandler(comm: CommHandle, errhandler: ErrhandlerHandle) -> Result<()> {
    get(comm)?.errors.set(Handler::for_kind::<CommKind>(errhandler)?);
    Ok(())
}

pub fn comm_call_errhandler(comm: CommHandle, code: i32) -> Result<()> {
    get(comm)?;
    Err(Error::requested(code))
}

fn release(variable: Out<CommHandle>, call: Call, synchronize: bool) -> Result<()> {
    let handle = variable.get();
    let comm = get(handle)?.share();
    if handle == COMM_WORLD || handle == COMM_SELF {
        return Err(handle.cannot_free());
    }
    comm.attributes.clear(handle)?;
    comm.send_buffer.flush(call)?;
    let synchronized = if synchronize { comm.engine.run(call, &Collective::Barrier) } else { Ok(()) };
    COMMUNICATORS.remove(handle)?;
    variable.set(COMM_NULL);
    let mut parent = lock(&PARENT);
    if *parent == handle {
        *parent = COMM_NULL;
    }
    // A communicator that has failed must be freed too.
    synchronized.map_err(|error| Error::from(error).for_handler(comm.errors.handler(), handle.value()))
}

pub fn comm_free(comm: Out<CommHandle>, call: Call) -> Result<()> {
    release(comm, call, false).map_err(|error| error.blaming(Blame::Comm(comm.get())))
}

pub fn comm_disconnect(comm: Out<CommHandle>, call: Call) -> Result<()> {
    release(comm, call, true).map_err(|error| error.blaming(Blame::Comm(comm.get())))
}
