//! Nonblocking operations that own their buffer.

use std::fmt;
use std::ptr::NonNull;

use super::start;
use crate::{Communicator, Reduction, Result, Sink, Source, Status};
use ringmesh_engine::{self as engine, Call, Collective};

/// An operation under way, which owns its buffer `B` until [`wait`](Self::wait) gives it back.
///
/// Dropping it never waits. A receive that has not matched is cancelled; anything else goes on, and its buffer is freed
/// afterwards. For borrowed buffers, see [`Communicator::scope`].
///
/// ```
/// # ringmesh::testing::run(2, |world| {
/// let other = 1 - world.rank();
/// let receive = world.start_receive(vec![0; 3], other, 0)?;
/// world.send(&[world.rank(); 3], other, 0)?;
/// let (values, status) = receive.wait()?;
/// assert_eq!((values, status.source), (vec![other; 3], other));
/// # Ok(()) });
/// ```
#[must_use = "dropping a request loses its outcome, and cancels a receive"]
pub struct Request<B: Send + 'static> {
    communicator: Communicator,
    request: engine::Request,
    /// Taken when the request is waited for or dropped.
    buffer: Option<Lent<B>>,
    is_receive: bool,
}

/// A box into which the engine may point. A `Box` would claim to be the only way to its contents whenever it moved.
struct Lent<B>(NonNull<B>);

// SAFETY: it owns a `B`.
unsafe impl<B: Send> Send for Lent<B> {}

impl<B> Lent<B> {
    fn into_inner(self) -> B {
        // SAFETY: the pointer came from a box, and is not used again.
        *unsafe { Box::from_raw(std::mem::ManuallyDrop::new(self).0.as_ptr()) }
    }
}

impl<B> Drop for Lent<B> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and is not used again.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl<B: Send + 'static> Request<B> {
    /// The buffer stays in its place, unused by anything else, until the operation that `start` begins has ended.
    fn new(on: &Communicator, buffer: B, start: impl FnOnce(&mut B) -> Result<engine::Request>) -> Result<Self> {
        let mut buffer = Lent(NonNull::from(Box::leak(Box::new(buffer))));
        // SAFETY: nothing else points to it yet.
        let request = start(unsafe { buffer.0.as_mut() })?;
        Ok(Self { communicator: on.clone(), request, buffer: Some(buffer), is_receive: false })
    }

    /// Waits until the operation has ended, and gives the buffer back.
    #[track_caller]
    pub fn wait(mut self) -> Result<(B, Status)> {
        let (call, comm) = (Call::here("wait"), self.communicator.comm());
        let outcome = comm.engine().wait(call, self.request);
        let buffer = self.buffer.take().expect("only this and drop take it").into_inner();
        Ok((buffer, Status::checked(outcome?, call, comm)?))
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        super::poll(&self.communicator, self.request)
    }

    /// Waits until one of the requests is done, and returns its index.
    #[track_caller]
    pub fn wait_any(requests: &[Self]) -> Result<usize> {
        super::wait_any(Call::here("wait_any"), requests.iter().map(|each| (&each.communicator, each.request)))
    }
}

impl<B: Send + 'static> Drop for Request<B> {
    fn drop(&mut self) {
        let Some(buffer) = self.buffer.take() else { return };
        let engine = self.communicator.comm().engine();
        if self.is_receive {
            engine.cancel(self.request);
        }
        if engine.is_done(self.request) {
            engine.detach(self.request);
        } else {
            self.communicator.membership().adopt(self.request, Box::new(buffer));
        }
    }
}

impl<B: Send + 'static> fmt::Debug for Request<B> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Request").field("communicator", &self.communicator).finish_non_exhaustive()
    }
}

/// Operations that return at once, and go on while the caller computes.
///
/// Each takes its buffer, and [`Request::wait`] gives it back. An `Arc<[T]>` can be sent to several ranks at a time.
/// The collectives work in place.
impl Communicator {
    /// Starts a [`send`](Self::send).
    #[track_caller]
    pub fn start_send<B: Source + Send>(&self, data: B, to: usize, tag: u32) -> Result<Request<B>> {
        let call = Call::here("start_send");
        // SAFETY: the request keeps the buffer.
        Request::new(self, data, |data| unsafe { start::send(self, call, data, to, tag) })
    }

    /// Starts a [`receive`](Self::receive).
    #[track_caller]
    pub fn start_receive<B: Sink + Send>(
        &self,
        into: B,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Request<B>> {
        let (call, from, tag) = (Call::here("start_receive"), from.into(), tag.into());
        // SAFETY: the request keeps the buffer.
        let mut request = Request::new(self, into, |into| unsafe { start::receive(self, call, into, from, tag) })?;
        request.is_receive = true;
        Ok(request)
    }

    /// Starts a [`barrier`](Self::barrier), which is done once all ranks have started it.
    #[track_caller]
    pub fn start_barrier(&self) -> Result<Request<()>> {
        let call = Call::here("start_barrier");
        Request::new(self, (), |()| self.comm().start(call, &Collective::Barrier))
    }

    /// Starts a [`broadcast`](Self::broadcast).
    #[track_caller]
    pub fn start_broadcast<B: Sink + Send>(&self, data: B, root: usize) -> Result<Request<B>> {
        let call = Call::here("start_broadcast");
        // SAFETY: the request keeps the buffer.
        Request::new(self, data, |data| unsafe { start::broadcast(self, call, data, root) })
    }

    /// Starts an [`allreduce_in_place`](Self::allreduce_in_place).
    #[track_caller]
    pub fn start_allreduce<B: Sink + Send>(&self, data: B, op: impl Reduction<B::Element>) -> Result<Request<B>> {
        let call = Call::here("start_allreduce");
        // SAFETY: the request keeps the buffer.
        Request::new(self, data, |data| unsafe { start::allreduce(self, call, data, op) })
    }

    /// Starts an [`allgather_in_place`](Self::allgather_in_place).
    #[track_caller]
    pub fn start_allgather<B: Sink + Send>(&self, data: B) -> Result<Request<B>> {
        let call = Call::here("start_allgather");
        // SAFETY: the request keeps the buffer.
        Request::new(self, data, |data| unsafe { start::allgather(self, call, data) })
    }
}
