//! The functions of `eccl.h`, and the path that all communicating ones take.

mod collectives;
mod derived;
mod ending;
mod init;
mod inquiry;
mod memory;
mod operators;
mod pairs;
mod registration;
mod simulation;
mod uneven;

use std::ffi::c_int;

use ringmesh_engine::stream::{Task, Work};
use ringmesh_engine::{Call, Comm, Error, Result};

use crate::abi::{Code, Out, Place, below};
use crate::communicator::{COMMUNICATORS, Member};
use crate::error::{boundary, named};
use crate::group::{self, Group};
use crate::handles::Handle;
use crate::tops::queue_of;

/// Has `describe` check a call's arguments, and then does it, queues it or adds it to the open group.
#[inline(always)]
fn issue(name: &'static str, comm: Handle, stream: Handle, describe: impl FnOnce(&Member) -> Result<Work>) -> Code {
    let call = Call::named(name);
    boundary(name, comm, || {
        let this = COMMUNICATORS.get(comm).or_else(|error| refuse(named(name, error)))?;
        let member = this.open_member().or_else(|error| refuse(named(name, error)))?;
        let work = describe(member);
        // By reference: moving what was just written stalls for a tenth of a short call.
        if let Ok(work) = &work
            && stream == Handle::NULL
            && !group::is_open()
        {
            return work.run(&member.comm, call);
        }
        let work = work.or_else(|error| refuse(error.in_call(call, member.comm.engine().rank())))?;
        let comm = member.comm.clone();
        drop(this);
        defer(comm, call, work, stream)
    })
}

#[inline(never)]
fn defer(comm: Comm, call: Call, work: Work, stream: Handle) -> Result<()> {
    group::add(|group| {
        let queue = queue_of(stream).map_err(|error| error.in_call(call, comm.engine().rank()))?;
        // Growing from nothing would cost a short group as much as one of its calls.
        group.tasks.reserve(if group.tasks.is_empty() { 32 } else { 1 });
        group.tasks.push(Task { comm, call, work, queue, keep: None });
        Ok(())
    })
    .map(drop)
}

/// Like [`boundary`], for a call that joins the open group if there is one.
fn grouped(name: &str, comm: Handle, add: impl FnOnce(&mut Group) -> Result<()>) -> Code {
    boundary(name, comm, || group::add(|group| add(group).map_err(|error| named(name, error))))
}

/// The place of a new handle, which holds null for now.
fn cleared(out: Out<Handle>, name: &str) -> Result<Place<Handle>> {
    out.checked(name).inspect(|place| place.set(Handle::NULL))
}

#[cold]
fn refuse<T>(error: Error) -> Result<T> {
    group::add(|_| Err(error.clone())).and(Err(error))
}

#[inline(always)]
fn rank_in(comm: &Comm, role: &str, rank: c_int) -> Result<u32> {
    below(role, rank, comm.size() as usize).map(|rank| rank as u32)
}

#[unsafe(export_name = "ringmesh_eccl__ecclGroupStart")]
extern "C" fn ecclGroupStart() -> Code {
    group::start();
    Code::Success
}

#[unsafe(export_name = "ringmesh_eccl__ecclGroupEnd")]
extern "C" fn ecclGroupEnd() -> Code {
    boundary("ecclGroupEnd", Handle::NULL, || group::close()?.map_or(Ok(Code::Success), Group::run))
}
