//! Events.

use std::ffi::c_uint;
use std::sync::Mutex;
use std::time::Instant;

use ringmesh_engine::Result;
use ringmesh_engine::stream::Event;

use super::stream::{in_order, queue_of};
use super::{Status, attempt, status};
use crate::abi::Out;
use crate::error::{invalid, lock};
use crate::handles::{Handle, Table};

/// `topsEventBlockingSync` and `topsEventDisableTiming`. Every wait sleeps, and timing costs nothing to speak of.
const FLAGS: c_uint = 1 | 2;

/// Each holds its latest record, if it has been recorded.
static EVENTS: Table<Mutex<Option<Event>>> = Table::new("event");

fn latest(name: &str, event: Handle) -> Result<Option<Event>, Status> {
    attempt(name, Status::InvalidHandle, || Ok(lock(&*EVENTS.get(event)?).clone()))
}

/// The time at which the stream got there.
fn reached(name: &str, event: &Event) -> Result<Instant, Status> {
    attempt(name, Status::OperationFailed, || event.query().transpose())?.ok_or(Status::NotReady)
}

fn check_flags(flags: c_uint, known: c_uint) -> Result<()> {
    if flags & !known == 0 { Ok(()) } else { Err(invalid(format!("flags has the unknown bits {:#x}", flags & !known))) }
}

fn create(name: &str, event: Out<Handle>, flags: c_uint) -> Status {
    status(|| {
        let place = attempt(name, Status::InvalidValue, || check_flags(flags, FLAGS).and(event.checked("event")))?;
        attempt(name, Status::OutOfMemory, || EVENTS.insert(Mutex::new(None))).map(|handle| place.set(handle))
    })
}

#[unsafe(export_name = "ringmesh_eccl__topsEventCreate")]
extern "C" fn topsEventCreate(event: Out<Handle>) -> Status {
    create("topsEventCreate", event, 0)
}

#[unsafe(export_name = "ringmesh_eccl__topsEventCreateWithFlags")]
extern "C" fn topsEventCreateWithFlags(event: Out<Handle>, flags: c_uint) -> Status {
    create("topsEventCreateWithFlags", event, flags)
}

#[unsafe(export_name = "ringmesh_eccl__topsEventRecord")]
extern "C" fn topsEventRecord(event: Handle, stream: Handle) -> Status {
    let record = || {
        let event = EVENTS.get(event)?;
        *lock(&event) = Some(Event::record(queue_of(stream)?.as_ref())?);
        Ok(())
    };
    status(|| attempt("topsEventRecord", Status::InvalidHandle, record))
}

#[unsafe(export_name = "ringmesh_eccl__topsEventQuery")]
extern "C" fn topsEventQuery(event: Handle) -> Status {
    const NAME: &str = "topsEventQuery";
    status(|| latest(NAME, event)?.map_or(Ok(()), |event| reached(NAME, &event).map(drop)))
}

#[unsafe(export_name = "ringmesh_eccl__topsEventSynchronize")]
extern "C" fn topsEventSynchronize(event: Handle) -> Status {
    wait("topsEventSynchronize", Handle::NULL, event, 0)
}

#[unsafe(export_name = "ringmesh_eccl__topsStreamWaitEvent")]
extern "C" fn topsStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint) -> Status {
    wait("topsStreamWaitEvent", stream, event, flags)
}

fn wait(name: &str, stream: Handle, event: Handle, flags: c_uint) -> Status {
    status(|| {
        attempt(name, Status::InvalidValue, || check_flags(flags, 0))?;
        let event = latest(name, event)?;
        in_order(name, stream, move || event.map_or(Ok(()), |event| event.wait().map(drop)))
    })
}

#[unsafe(export_name = "ringmesh_eccl__topsEventElapsedTime")]
extern "C" fn topsEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> Status {
    const NAME: &str = "topsEventElapsedTime";
    let time_of = |event| {
        let event = latest(NAME, event)?.ok_or_else(|| invalid("an event has not been recorded".into()));
        reached(NAME, &attempt(NAME, Status::InvalidHandle, || event)?)
    };
    status(|| {
        let place = attempt(NAME, Status::InvalidValue, || milliseconds.checked("the pointer for the answer"))?;
        let (start, end) = (time_of(start)?, time_of(end)?);
        // One of the two differences is 0.
        place.set(1e3 * ((end - start).as_secs_f32() - (start - end).as_secs_f32()));
        Ok(())
    })
}

#[unsafe(export_name = "ringmesh_eccl__topsEventDestroy")]
extern "C" fn topsEventDestroy(event: Handle) -> Status {
    let step = || if event == Handle::NULL { Ok(()) } else { EVENTS.remove(event, |_| ()).map(drop) };
    status(|| attempt("topsEventDestroy", Status::InvalidHandle, step))
}
