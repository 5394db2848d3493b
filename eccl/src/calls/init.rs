//! Making the communicator of a whole job.

use std::ffi::c_int;

use ringmesh_engine::{PendingJoin, Settings, UniqueId};

use super::{cleared, grouped};
use crate::abi::{Code, IdBytes, Out, at_least, below};
use crate::config::{Config, ConfigArgument};
use crate::error::{boundary, invalid};
use crate::group::Join;
use crate::handles::Handle;
use crate::tops::device;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// `ids` has `id_count` entries. The first serves all ranks.
fn init_rank(
    name: &str,
    comm: Out<Handle>,
    nranks: c_int,
    rank: c_int,
    (ids, id_count): (Option<&IdBytes>, c_int),
    config: ConfigArgument,
) -> Code {
    grouped(name, Handle::NULL, |group| {
        let (place, size) = (cleared(comm, "comm")?, at_least("nranks", nranks, 1)?);
        let rank = below("rank", rank, size as usize)? as u32;
        at_least("nId", id_count, 1)?;
        let id = UniqueId::from_bytes(&ids.ok_or_else(|| invalid("ids is null".into()))?.0)?;
        let (config, settings) = (config.over(&Config::DEFAULT)?, Settings::from_environment()?);
        let start = Box::new(move || PendingJoin::by_id(id, rank, size, settings));
        group.joins.push(Join { place, device: device(), config, start });
        Ok(())
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclGetUniqueId")]
extern "C" fn ecclGetUniqueId(id: Out<IdBytes>) -> Code {
    boundary("ecclGetUniqueId", Handle::NULL, || {
        id.checked("id")?.set(IdBytes(UniqueId::serve(false)?.to_bytes()));
        Ok(())
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommInitRank")]
extern "C" fn ecclCommInitRank(comm: Out<Handle>, nranks: c_int, id: IdBytes, rank: c_int) -> Code {
    init_rank("ecclCommInitRank", comm, nranks, rank, (Some(&id), 1), ConfigArgument::NONE)
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommInitRankConfig")]
extern "C" fn ecclCommInitRankConfig(
    comm: Out<Handle>,
    nranks: c_int,
    id: IdBytes,
    rank: c_int,
    config: ConfigArgument,
) -> Code {
    init_rank("ecclCommInitRankConfig", comm, nranks, rank, (Some(&id), 1), config)
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommInitRankScalable")]
extern "C" fn ecclCommInitRankScalable(
    comm: Out<Handle>,
    nranks: c_int,
    rank: c_int,
    id_count: c_int,
    ids: Option<&IdBytes>,
    config: ConfigArgument,
) -> Code {
    init_rank("ecclCommInitRankScalable", comm, nranks, rank, (ids, id_count), config)
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommInitWorld")]
extern "C" fn ecclCommInitWorld(comm: Out<Handle>) -> Code {
    let start = || {
        if std::env::var_os(ringmesh_bootstrap::control::AGENT_VARIABLE).is_some() {
            // SAFETY: `stdout` is a stream, and with no buffer given the C library keeps its own.
            // The launcher's pipe would otherwise hold back finished lines, and a crash would lose them.
            unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
        }
        PendingJoin::from_environment()
    };
    grouped("ecclCommInitWorld", Handle::NULL, |group| {
        let place = cleared(comm, "comm")?;
        group.joins.push(Join { place, device: device(), config: Config::DEFAULT, start: Box::new(start) });
        Ok(())
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommInitAll")]
extern "C" fn ecclCommInitAll(comms: Out<Handle>, ndev: c_int, devlist: *const c_int) -> Code {
    grouped("ecclCommInitAll", Handle::NULL, |group| {
        let (comms, size) = (comms.checked("comms")?, at_least("ndev", ndev, 1)?);
        let mut ranks = Vec::new();
        for index in 0..size as usize {
            // SAFETY: C promises arrays of `ndev` entries.
            let (place, device) =
                unsafe { (comms.at(index), if devlist.is_null() { index as c_int } else { *devlist.add(index) }) };
            place.set(Handle::NULL);
            at_least(&format!("devlist[{index}]"), device, 0)?;
            ranks.push((place, device));
        }
        let (id, settings) = (UniqueId::serve(true)?, Settings::from_environment()?);
        for (rank, (place, device)) in (0..).zip(ranks) {
            let settings = settings.clone();
            let start = Box::new(move || PendingJoin::by_id(id, rank, size, settings));
            group.joins.push(Join { place, device, config: Config::DEFAULT, start });
        }
        Ok(())
    })
}
