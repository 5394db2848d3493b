//! Making and freeing communicators.

use std::ffi::c_int;

use ringmesh_engine::stream::Split;
use ringmesh_engine::{Call, Engine, Result, Settings, UniqueId};

use crate::abi::{Code, IdBytes, NO_COLOR, Out, Place, at_least, below};
use crate::communicator::{self, COMMUNICATORS, Communicator};
use crate::error::{boundary, invalid, named};
use crate::group::{self, Group, Join};
use crate::handles::Handle;
use crate::tops::device;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// Like [`boundary`], for a call that joins the open group if there is one.
fn grouped(name: &str, comm: Handle, add: impl FnOnce(&mut Group) -> Result<()>) -> Code {
    boundary(name, comm, || group::add(|group| add(group).map_err(|error| named(name, error))))
}

/// The place of a new handle. It holds null until the communicator exists.
fn cleared(out: Out<Handle>, name: &str) -> Result<Place<Handle>> {
    out.checked(name).inspect(|place| place.set(Handle::NULL))
}

fn joining(place: Place<Handle>, device: c_int, join: impl FnOnce() -> Result<Engine> + Send + 'static) -> Join {
    let then = move |engine| Communicator::of_job(engine, device).map(|handle| place.set(handle));
    Join { join: Box::new(join), then: Box::new(then) }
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
    grouped("ecclCommInitRank", Handle::NULL, |group| {
        let (place, size) = (cleared(comm, "comm")?, at_least("nranks", nranks, 1)?);
        let rank = below("rank", rank, size as usize)? as u32;
        let (id, settings) = (UniqueId::from_bytes(&id.0)?, Settings::from_environment()?);
        group.joins.push(joining(place, device(), move || Engine::join(&id, rank, size, settings)));
        Ok(())
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommInitWorld")]
extern "C" fn ecclCommInitWorld(comm: Out<Handle>) -> Code {
    let join = || {
        let engine = Engine::from_environment()?;
        if engine.launched() {
            // SAFETY: `stdout` is a stream, and with no buffer given the C library keeps its own.
            // The launcher's pipe would otherwise hold back finished lines, and a crash would lose them.
            unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
        }
        Ok(engine)
    };
    grouped("ecclCommInitWorld", Handle::NULL, |group| {
        group.joins.push(joining(cleared(comm, "comm")?, device(), join));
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
            group.joins.push(joining(place, device, move || Engine::join(&id, rank, size, settings)));
        }
        Ok(())
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommSplit")]
extern "C" fn ecclCommSplit(comm: Handle, color: c_int, key: c_int, newcomm: Out<Handle>) -> Code {
    const NAME: &str = "ecclCommSplit";
    grouped(NAME, comm, |group| {
        let (place, parent) = (cleared(newcomm, "newcomm")?, COMMUNICATORS.get(comm)?);
        if color < NO_COLOR {
            return Err(invalid(format!("color is {color}, but must be at least 0, or ECCL_SPLIT_NOCOLOR")));
        }
        let (split, task) = Split::new(&parent.comm, Call::named(NAME), color.try_into().ok(), key.into());
        let (device, membership) = (parent.device, parent.membership.clone());
        group.tasks.push(task);
        group.sequels.push(Box::new(move || match split.finish() {
            Some(child) => Communicator::register(child, device, membership).map(|handle| place.set(handle)),
            None => Ok(()),
        }));
        Ok(())
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommDestroy")]
extern "C" fn ecclCommDestroy(comm: Handle) -> Code {
    grouped("ecclCommDestroy", comm, |group| {
        if comm != Handle::NULL {
            COMMUNICATORS.get(comm)?;
            group.doomed.push(comm);
        }
        Ok(())
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommAbort")]
extern "C" fn ecclCommAbort(comm: Handle) -> Code {
    boundary("ecclCommAbort", comm, || if comm == Handle::NULL { Ok(()) } else { communicator::abort(comm) })
}
