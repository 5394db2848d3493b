//! Making a communicator from another.

use std::ffi::c_int;

use ringmesh_engine::stream::{self, Split};
use ringmesh_engine::{Call, Comm, Result};

use super::{cleared, grouped, rank_in};
use crate::abi::{Code, NO_COLOR, Out, Place, at_least, below};
use crate::communicator::{COMMUNICATORS, Communicator, Member, revoke};
use crate::config::ConfigArgument;
use crate::error::invalid;
use crate::handles::Handle;

/// `ECCL_SHRINK_ABORT`, the greater of the two flags.
const SHRINK_ABORT: usize = 1;

/// Gives a function that registers a child of `parent`, and stores its handle.
fn adopter(
    parent: &Communicator,
    config: &ConfigArgument,
    place: Place<Handle>,
) -> Result<impl FnOnce(Comm) -> Result<()> + use<>> {
    let (device, config, membership) =
        (parent.device, config.over(&parent.config)?, parent.member()?.membership.clone());
    Ok(move |child| {
        Communicator::derived(Member::new(child, membership), device, config).map(|handle| place.set(handle))
    })
}

fn split(
    name: &'static str,
    comm: Handle,
    color: c_int,
    key: c_int,
    newcomm: Out<Handle>,
    config: ConfigArgument,
) -> Code {
    grouped(name, comm, |group| {
        let (place, parent) = (cleared(newcomm, "newcomm")?, COMMUNICATORS.get(comm)?);
        if color < NO_COLOR {
            return Err(invalid(format!("color is {color}, but must be at least 0, or ECCL_SPLIT_NOCOLOR")));
        }
        let adopt = adopter(&parent, &config, place)?;
        let (split, task) = Split::new(parent.open_member()?, Call::named(name), color.try_into().ok(), key.into());
        group.tasks.push(task);
        group.sequels.push(Box::new(move || split.finish().map_or(Ok(()), adopt)));
        Ok(())
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommSplit")]
extern "C" fn ecclCommSplit(comm: Handle, color: c_int, key: c_int, newcomm: Out<Handle>) -> Code {
    split("ecclCommSplit", comm, color, key, newcomm, ConfigArgument::NONE)
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommSplitConfig")]
extern "C" fn ecclCommSplitConfig(
    comm: Handle,
    color: c_int,
    key: c_int,
    newcomm: Out<Handle>,
    config: ConfigArgument,
) -> Code {
    split("ecclCommSplit", comm, color, key, newcomm, config)
}

/// The job's ranks of the members that are not excluded.
fn remaining(comm: &Comm, excluded: &[c_int]) -> Result<Vec<u32>> {
    let mut members = Vec::from_iter(comm.world_ranks().iter().copied().map(Some));
    for &rank in excluded {
        members[rank_in(comm, "the excluded rank", rank)? as usize] = None;
    }
    if members[comm.rank() as usize].is_none() {
        return Err(invalid(format!("rank {} is excluded, and so must not make this call", comm.rank())));
    }
    Ok(members.into_iter().flatten().collect())
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommShrink")]
extern "C" fn ecclCommShrink(
    comm: Handle,
    excluded: *const c_int,
    count: c_int,
    newcomm: Out<Handle>,
    config: ConfigArgument,
    flags: c_int,
) -> Code {
    grouped("ecclCommShrink", comm, |group| {
        let (place, this) = (cleared(newcomm, "newcomm")?, COMMUNICATORS.get(comm)?);
        let aborts = below("shrinkFlags", flags, SHRINK_ABORT + 1)? == SHRINK_ABORT;
        let excluded = match at_least("excludeRanksCount", count, 0)? {
            0 => &[],
            _ if excluded.is_null() => return Err(invalid("excludeRanksList is null".into())),
            // SAFETY: C promises that many entries.
            count => unsafe { std::slice::from_raw_parts(excluded, count as usize) },
        };
        let parent = this.open_member()?.comm.clone();
        let (members, adopt) = (remaining(&parent, excluded)?, adopter(&this, &config, place)?);
        group.sequels.push(Box::new(move || {
            if aborts {
                revoke(&parent);
            }
            stream::drain(&parent);
            adopt(parent.engine().comm_of(&members, parent.id()))
        }));
        Ok(())
    })
}
