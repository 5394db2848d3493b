//! Groups, which start calls together, and streams, which run groups in order in the background.

mod buffer;
mod group;
mod memory;

use std::fmt;

pub use buffer::StreamBuffer;
pub use group::Group;
pub use memory::{Borrowed, Input, Output, Queued};

use ringmesh_engine::stream::Worker;

use crate::{Receivable, Result};

/// A queue of [`Group`]s that run one after the other, on a thread of its own, while the caller computes.
///
/// Its calls work on [`StreamBuffer`]s, so one call's result can be the next one's input without a wait between them.
/// Dropping a stream waits for what is queued.
///
/// Calls on one communicator start in the order in which they were made, whether on a stream or not, and a collective
/// waits for the queued collectives before it. A direct call may therefore block until a stream has got that far.
///
/// ```
/// # ringmesh::testing::run(3, |world| {
/// use ringmesh::Op;
///
/// let stream = ringmesh::Stream::new()?;
/// let (mut sum, mut all) = (stream.buffer(vec![world.rank()]), stream.buffer(vec![0; 3]));
/// stream.group().allreduce_in_place(&world, &mut sum, Op::Sum).enqueue()?;
/// stream.group().allgather(&world, &sum, &mut all).enqueue()?;
/// // ... compute ...
/// assert_eq!(all.read()?, [3, 3, 3]);
/// # Ok(()) });
/// ```
pub struct Stream {
    worker: Worker,
}

impl Stream {
    /// Makes a stream. Its thread sleeps while it is empty.
    pub fn new() -> Result<Self> {
        Ok(Self { worker: Worker::start()? })
    }

    /// Makes `values` a buffer for this stream's calls.
    pub fn buffer<T: Receivable>(&self, values: Vec<T>) -> StreamBuffer<T> {
        StreamBuffer::new(self.worker.queue().clone(), values)
    }

    /// An empty group, to be filled and [enqueued](Group::enqueue).
    pub fn group<'a>(&self) -> Group<'a, Queued> {
        Group::on(Some(self.worker.queue().clone()))
    }

    /// Waits for all that is queued. It returns the first failure, as do later calls until more is queued.
    pub fn synchronize(&self) -> Result<()> {
        self.worker.queue().synchronize()
    }

    /// What [`synchronize`](Self::synchronize) would return, or `None` while the stream is busy.
    pub fn query(&self) -> Option<Result<()>> {
        self.worker.queue().query()
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}
