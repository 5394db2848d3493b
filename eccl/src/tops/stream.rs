//! Streams.

use ringmesh_engine::Result;
use ringmesh_engine::stream::{Queue, Worker};

use super::{Status, attempt, status};
use crate::abi::Out;
use crate::handles::{Handle, Table};

static STREAMS: Table<Worker> = Table::new("stream");

/// `None` for the null stream.
pub fn queue_of(stream: Handle) -> Result<Option<Queue>> {
    if stream == Handle::NULL { Ok(None) } else { Ok(Some(STREAMS.get(stream)?.queue().clone())) }
}

/// `look` gives `None` while the queue is busy. The null stream never is.
fn outcome(name: &str, stream: Handle, look: impl FnOnce(&Queue) -> Option<Result<()>>) -> Status {
    status(|| {
        let Some(queue) = attempt(name, Status::InvalidHandle, || queue_of(stream))? else { return Ok(()) };
        attempt(name, Status::OperationFailed, || look(&queue).transpose())?.ok_or(Status::NotReady)
    })
}

#[unsafe(export_name = "ringmesh_eccl__topsStreamCreate")]
extern "C" fn topsStreamCreate(stream: Out<Handle>) -> Status {
    const NAME: &str = "topsStreamCreate";
    status(|| {
        let place = attempt(NAME, Status::InvalidValue, || stream.checked("stream"))?;
        attempt(NAME, Status::OutOfMemory, || STREAMS.insert(Worker::start()?)).map(|handle| place.set(handle))
    })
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
    let step = || if stream == Handle::NULL { Ok(()) } else { STREAMS.remove(stream, |_| ()).map(drop) };
    status(|| attempt("topsStreamDestroy", Status::InvalidHandle, step))
}
