//! Making communicators from another, or from a group. Only the splits exchange messages.

use ringmesh_bootstrap::hardware::{Topology, Unit};
use ringmesh_engine::Call;

use super::{COMMUNICATORS, Communicator, get, hand_out, label};
use crate::abi::*;
use crate::environment::lifecycle::{engine, running_engine};
use crate::errors::handler::Handler;
use crate::errors::{Error, Result, ensure, natural};
use crate::group;
use crate::info::Info;
use crate::objects::lock;
use crate::request::{self, Activity};

type New = Out<CommHandle>;

const RESOURCE_KEY: &str = "mpi_hw_resource_type";
const SHARED_MEMORY: &str = "mpi_shared_memory";
/// How the standard's examples name the units of a host.
const HWLOC: &str = "hwloc://";

pub fn comm_dup(comm: CommHandle, new: New) -> Result<()> {
    comm_dup_with_info(comm, INFO_NULL, new)
}

pub fn comm_dup_with_info(comm: CommHandle, info: InfoHandle, new: New) -> Result<()> {
    let comm = get(comm)?.share();
    comm.ensure_not_revoked()?;
    let duplicate = Communicator {
        rank: comm.rank,
        local: comm.local,
        peers: comm.peers,
        topology: comm.topology.clone(),
        hints: Info::hints(info)?.into(),
        ..Communicator::new(comm.engine.duplicate())
    };
    comm.hand_out_child(Some(duplicate), new)?;
    let (handle, duplicate) = (new.get(), get(new.get())?.share());
    comm.attributes.copy_to(comm.handle, &duplicate.attributes).inspect_err(|_| {
        // The failure of the copy function is the one to report.
        let _ = (duplicate.attributes.clear(handle), COMMUNICATORS.remove(handle));
        new.set(COMM_NULL);
    })
}

pub fn comm_idup(comm: CommHandle, new: New, request: Out<RequestHandle>) -> Result<()> {
    comm_idup_with_info(comm, INFO_NULL, new, request)
}

pub fn comm_idup_with_info(comm: CommHandle, info: InfoHandle, new: New, request: Out<RequestHandle>) -> Result<()> {
    comm_dup_with_info(comm, info, new)?;
    request::hand_out(Activity::Done, get(comm)?.origin(), request)
}

/// The ranks that the members of a group have in the local group of `comm`.
fn ranks_in(comm: &Communicator, group: GroupHandle) -> Result<Vec<u32>> {
    let positions = group::positions(comm.members(comm.local));
    let outside =
        |member| Error::new(ERR_GROUP, format!("the group has world rank {member}, the communicator has not"));
    group::get(group)?.iter().map(|member| positions.get(member).copied().ok_or_else(|| outside(*member))).collect()
}

pub fn comm_create(comm: CommHandle, group: GroupHandle, new: New, call: Call) -> Result<()> {
    let comm = get(comm)?;
    comm.ensure_not_revoked()?;
    let ranks = ranks_in(&comm, group)?;
    let child = if comm.is_inter() {
        let position = ranks.iter().position(|&rank| rank == comm.rank);
        split(&comm, position.map(|_| 0), position.unwrap_or(0) as i32, call)?
    } else {
        comm.engine.subset(&ranks).map(Communicator::new)
    };
    comm.hand_out_child(child, new)
}

/// A communicator that only its members make.
fn of_members(members: &[u32], label: u64) -> Result<Option<Communicator>> {
    let engine = running_engine()?;
    Ok(members.contains(&engine.rank()).then(|| Communicator::new(engine.comm_of(members, label))))
}

pub fn comm_create_group(comm: CommHandle, group: GroupHandle, tag: i32, new: New) -> Result<()> {
    let comm = get(comm)?;
    comm.ensure_intra()?;
    comm.ensure_not_revoked()?;
    natural(tag, ERR_TAG, "tag")?;
    ranks_in(&comm, group)?;
    comm.hand_out_child(of_members(&group::get(group)?, label(("group", comm.engine.id(), tag)))?, new)
}

pub fn comm_create_from_group(
    group: GroupHandle,
    tag: Text,
    info: InfoHandle,
    errhandler: ErrhandlerHandle,
    new: New,
) -> Result<()> {
    let group = group::get(group)?;
    hand_out_rootless(of_members(&group, label(("from group", tag.bytes()?)))?, group.session, info, errhandler, new)
}

/// Hands out a communicator that has no parent to inherit from.
pub(super) fn hand_out_rootless(
    comm: Option<Communicator>,
    session: SessionHandle,
    info: InfoHandle,
    errhandler: ErrhandlerHandle,
    new: New,
) -> Result<()> {
    let handler =
        if errhandler == ERRHANDLER_NULL { Handler::Fatal } else { Handler::for_kind::<CommKind>(errhandler)? };
    if let Some(comm) = &comm {
        *lock(&comm.hints) = Info::hints(info)?;
    }
    hand_out(comm.map(|comm| Communicator { session, ..comm }), handler, new)
}

fn split(comm: &Communicator, color: Option<u32>, key: i32, call: Call) -> Result<Option<Communicator>> {
    Ok(match comm.is_inter() {
        true => comm.intercomm().split(call, color, key)?.map(Communicator::between),
        false => comm.engine.split(call, color, key.into())?.map(Communicator::new),
    })
}

pub fn comm_split(comm: CommHandle, color: i32, key: i32, new: New, call: Call) -> Result<()> {
    let comm = get(comm)?;
    let color = (color != UNDEFINED).then(|| natural(color, ERR_ARG, "color")).transpose()?;
    comm.hand_out_child(split(&comm, color.map(|color| color as u32), key, call)?, new)
}

/// The resources are shared memory and the units of a host. A rank that is held to TCP shares memory with nobody.
pub fn comm_split_type(comm: CommHandle, kind: i32, key: i32, info: InfoHandle, new: New, call: Call) -> Result<()> {
    let (comm, hints) = (get(comm)?, Info::hints(info)?);
    let members = comm.engine.world_ranks();
    let guided = matches!(kind, COMM_TYPE_HW_GUIDED | COMM_TYPE_RESOURCE_GUIDED);
    ensure(guided || matches!(kind, UNDEFINED | COMM_TYPE_SHARED | COMM_TYPE_HW_UNGUIDED), ERR_ARG, || {
        format!("{kind} is not a split type")
    })?;
    // A colour is a position, since processes of different worlds number their peers differently.
    let first = |is_near: &dyn Fn(u32) -> bool| members.iter().position(|&member| is_near(member)).map(|at| at as u32);
    let by_memory = || split(&comm, first(&|member| engine().shares_memory(member)), key, call);
    let resource = hints.text(RESOURCE_KEY).filter(|_| guided);
    let unit = resource.and_then(|name| Unit::from_name(name.trim_start_matches(HWLOC)));
    // Every case splits `comm` once, since a rank that passes `MPI_UNDEFINED` takes part in no more.
    let part = match (hints.text("mpi_pset_name").filter(|_| kind == COMM_TYPE_RESOURCE_GUIDED), unit) {
        (Some("mpi://WORLD"), _) => split(&comm, first(&|member| member < engine().size()), key, call)?,
        (Some("mpi://SELF"), _) => split(&comm, Some(comm.engine.rank()), key, call)?,
        _ if kind == COMM_TYPE_SHARED || resource == Some(SHARED_MEMORY) => by_memory()?,
        (_, Some(unit)) => match split(&comm, first(&|member| engine().shares_host(member)), key, call)? {
            Some(host) => split_by_unit(&host, &Topology::usable(), unit, call)?,
            None => None,
        },
        _ if kind != COMM_TYPE_HW_UNGUIDED => split(&comm, None, key, call)?,
        _ if members.iter().all(|&member| engine().shares_memory(member)) => match by_memory()? {
            Some(host) => split_by_largest_unit(&host, info, call)?,
            None => None,
        },
        _ => by_memory()?.inspect(|_| Info::annotate(info, RESOURCE_KEY, SHARED_MEMORY)),
    };
    comm.hand_out_child(part, new)
}

/// For ranks of one host. One whose CPUs lie in several such units is left out.
fn split_by_unit(host: &Communicator, cpus: &Topology, unit: Unit, call: Call) -> Result<Option<Communicator>> {
    split(host, cpus.within(unit).map(|id| id as u32), 0, call)
}

/// By the largest unit that does not hold them all.
fn split_by_largest_unit(host: &Communicator, info: InfoHandle, call: Call) -> Result<Option<Communicator>> {
    let cpus = Topology::usable();
    for unit in Unit::ALL.into_iter().rev().skip(1) {
        match split_by_unit(host, &cpus, unit, call)? {
            Some(part) if part.engine.size() == host.engine.size() => {}
            part => return Ok(part.inspect(|_| Info::annotate(info, RESOURCE_KEY, &format!("{HWLOC}{}", unit.name())))),
        }
    }
    Ok(None)
}

/// Says of each unit whether this rank is bound within one.
pub(crate) fn hardware_resources() -> Info {
    let (cpus, mut info) = (Topology::usable(), Info::default());
    Unit::ALL
        .into_iter()
        .for_each(|unit| info.set(format!("{HWLOC}{}", unit.name()), cpus.within(unit).is_some().to_string()));
    info
}
