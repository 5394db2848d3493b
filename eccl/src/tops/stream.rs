//! Streams.

use std::ffi::c_uint;
use std::sync::Mutex;

use ringmesh_engine::Result;
use ringmesh_engine::stream::{Queue, Worker};

use super::{Status, attempt, status};
use crate::abi::Out;
use crate::error::{invalid, lock};
use crate::handles::{Handle, Table};

static STREAMS: Table<Worker> = Table::new("stream");
/// The queues of all streams, for `topsDeviceSynchronize`.
static QUEUES: Mutex<Vec<Queue>> = Mutex::new(Vec::new());

/// `topsStreamNonBlocking`. Every stream is, since the null stream waits for no other.
const NON_BLOCKING: c_uint = 1;

/// `None` for the null stream.
pub fn queue_of(stream: Handle) -> Result<Option<Queue>> {
    if stream == Handle::NULL { Ok(None) } else { Ok(Some(STREAMS.get(stream)?.queue().clone())) }
}

/// Does `work` in its turn on `stream`, for the function `name`.
pub(super) fn in_order(
    name: &str,
    stream: Handle,
    work: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<(), Status> {
    match attempt(name, Status::InvalidHandle, || queue_of(stream))? {
        Some(queue) => attempt(name, Status::InvalidHandle, || queue.enqueue(work)),
        None => attempt(name, Status::OperationFailed, work),
    }
}

/// `look` gives `None` while the queue is busy. The null stream never is.
fn outcome(name: &str, stream: Handle, look: impl FnOnce(&Queue) -> Option<Result<()>>) -> Status {
    status(|| {
        let Some(queue) = attempt(name, Status::InvalidHandle, || queue_of(stream))? else { return Ok(()) };
        attempt(name, Status::OperationFailed, || look(&queue).transpose())?.ok_or(Status::NotReady)
    })
}

fn create(name: &str, stream: Out<Handle>, flags: c_uint) -> Status {
    status(|| {
        let place = attempt(name, Status::InvalidValue, || match flags {
            0 | NON_BLOCKING => stream.checked("stream"),
            _ => Err(invalid(format!("flags is {flags}, but must be topsStreamDefault or topsStreamNonBlocking"))),
        })?;
        attempt(name, Status::OutOfMemory, || {
            let worker = Worker::start()?;
            let queue = worker.queue().clone();
            place.set(STREAMS.insert(worker)?);
            lock(&QUEUES).push(queue);
            Ok(())
        })
    })
}

fn destroy(stream: Handle) -> Result<()> {
    if stream != Handle::NULL {
        let queue = STREAMS.remove(stream, |_| ())?.queue().clone();
        lock(&QUEUES).retain(|other| *other != queue);
    }
    Ok(())
}

#[unsafe(export_name = "ringmesh_eccl__topsStreamCreate")]
extern "C" fn topsStreamCreate(stream: Out<Handle>) -> Status {
    create("topsStreamCreate", stream, 0)
}

#[unsafe(export_name = "ringmesh_eccl__topsStreamCreateWithFlags")]
extern "C" fn topsStreamCreateWithFlags(stream: Out<Handle>, flags: c_uint) -> Status {
    create("topsStreamCreateWithFlags", stream, flags)
}

#[unsafe(export_name = "ringmesh_eccl__topsDeviceSynchronize")]
extern "C" fn topsDeviceSynchronize() -> Status {
    let queues = lock(&QUEUES).clone();
    let all = || queues.iter().map(Queue::synchronize).fold(Ok(()), Result::and);
    status(|| attempt("topsDeviceSynchronize", Status::OperationFailed, all))
}

#[unsafe(export_name = "ringmesh_eccl__topsStreamSynchronize")]
extern "C" fn topsStreamSynchronize(stream: Handle) -> Status {
    outcome("topsStreamSynchronize", stream, |queue| Some(queue.synchronize()))
}

#[unsafe(export_name = "ringmesh_eccl__topsStreamQuery")]
extern "C" fn topsStreamQuery(stream: Handle) -> Status {
    outcome("topsStreamQuery", stream, Queue::query)
}

#[unsafe(export_name = "ringmesh_eccl__topsStreamDestroy")]
extern "C" fn topsStreamDestroy(stream: Handle) -> Status {
    status(|| attempt("topsStreamDestroy", Status::InvalidHandle, || destroy(stream)))
}
