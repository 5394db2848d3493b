//! The functions of `eccl.h`, and the path that all communicating ones take.

mod collectives;
mod inquiry;
mod lifecycle;
mod memory;
mod pairs;
mod uneven;

use std::ffi::c_int;

use ringmesh_engine::stream::{Task, Work};
use ringmesh_engine::{Call, Comm, Error, Result};

use crate::abi::{Code, below};
use crate::communicator::COMMUNICATORS;
use crate::error::{boundary, named};
use crate::group;
use crate::handles::Handle;
use crate::tops::queue_of;

/// Has `describe` check a call's arguments, and then does it, queues it or adds it to the open group.
#[inline(always)]
fn issue(name: &'static str, comm: Handle, stream: Handle, describe: impl FnOnce(&Comm) -> Result<Work>) -> Code {
    let call = Call::named(name);
    boundary(name, comm, || {
        let this = COMMUNICATORS.get(comm).or_else(|error| refuse(named(name, error)))?;
        let work = describe(&this.comm);
        // By reference: moving what was just written stalls for a tenth of a short call.
        if let Ok(work) = &work
            && stream == Handle::NULL
            && !group::is_open()
        {
            return work.run(&this.comm, call);
        }
        let work = work.or_else(|error| refuse(error.in_call(call, this.comm.engine().rank())))?;
        let comm = this.comm.clone();
        drop(this);
        defer(comm, call, work, stream)
    })
}

#[inline(never)]
fn defer(comm: Comm, call: Call, work: Work, stream: Handle) -> Result<()> {
    group::add(|group| {
        let queue = queue_of(stream).map_err(|error| error.in_call(call, comm.engine().rank()))?;
        group.tasks.push(Task { comm, call, work, queue, keep: None });
        Ok(())
    })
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
    boundary("ecclGroupEnd", Handle::NULL, group::end)
}
