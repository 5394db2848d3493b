//! Nonblocking operations that own their buffer.

use std::cell::Cell;
use std::fmt;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use ringmesh_engine::{self as engine, Buffer, Call};

use super::operation::Kind;
use super::{Operation, Started};
use crate::{Communicator, Error, ErrorKind, Result, Status};

/// A receive that is dropped while its message arrives waits a second for the rest, and another for this many bytes.
const SLOW_BYTES_PER_SECOND: usize = 10 << 20;

/// An operation under way, which owns its buffer `B` until [`wait`](Self::wait) or `.await` gives it back.
///
/// It is a [`Future`] for any executor. The operation goes on whether or not it is polled.
///
/// It may be dropped at any time, as `select!` and `timeout` do, and that never waits for another rank to make a call.
/// A receive is cancelled, and a message that it has already got goes to the next receive, unless
/// [`is_done`](Self::is_done) or its like has reported it. Anything else goes on, and its buffer is freed afterwards.
/// The rank does not leave its job before that, so [`cancel`](Self::cancel) a send that may never be received.
/// For borrowed buffers, see [`Communicator::scope`].
///
/// MPI: `MPI_Request`.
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
    pub(super) communicator: Communicator,
    /// The call that started it.
    pub(super) call: Call,
    /// `None` once its outcome has been taken.
    pub(super) started: Option<Started>,
    /// `None` once it has been given back.
    buffer: Option<StableBox<B>>,
    /// The program has been told that the operation has ended.
    is_reported: Cell<bool>,
    pub(super) has_been_polled: bool,
}

/// A box into which the engine may point. A `Box` would claim to be the only way to its contents whenever it moved.
struct StableBox<B>(NonNull<B>);

// SAFETY: it owns a `B`.
unsafe impl<B: Send> Send for StableBox<B> {}

impl<B> StableBox<B> {
    fn into_inner(self) -> B {
        // SAFETY: the pointer came from a box, and is not used again.
        *unsafe { Box::from_raw(std::mem::ManuallyDrop::new(self).0.as_ptr()) }
    }
}

impl<B> Drop for StableBox<B> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and is not used again.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl<B: Send + 'static> Request<B> {
    /// The buffer stays in its place, unused by anything else, until the operation that `describe` gives has ended.
    #[inline(always)]
    pub(crate) fn start(
        on: &Communicator,
        call: Call,
        buffer: B,
        describe: impl FnOnce(&mut B) -> Result<Operation>,
    ) -> Result<Self> {
        Self::start_with(on, call, buffer, |buffer| describe(buffer)?.start(on, call))
    }

    /// The same for an operation that `start` starts itself.
    #[inline(always)]
    pub(super) fn start_with(
        on: &Communicator,
        call: Call,
        buffer: B,
        start: impl FnOnce(&mut B) -> Result<Started>,
    ) -> Result<Self> {
        let mut request = Self::idle(on, call, buffer);
        request.started = Some(start(request.idle_buffer())?);
        Ok(request)
    }

    #[inline(always)]
    pub(super) fn idle(on: &Communicator, call: Call, buffer: B) -> Self {
        let buffer = Some(StableBox(NonNull::from(Box::leak(Box::new(buffer)))));
        Self {
            communicator: on.clone(),
            call,
            started: None,
            buffer,
            is_reported: false.into(),
            has_been_polled: false,
        }
    }

    /// Starts an operation on the buffer of a request that is idle.
    #[inline(always)]
    pub(super) fn restart(&mut self, call: Call, operation: &Operation) -> Result<()> {
        self.started = Some(operation.start(&self.communicator, call)?);
        (self.call, self.is_reported, self.has_been_polled) = (call, false.into(), false);
        Ok(())
    }

    /// The buffer, while no operation uses it.
    #[inline(always)]
    pub(super) fn idle_buffer(&mut self) -> &mut B {
        let buffer = self.buffer.as_mut().filter(|_| self.started.is_none()).expect("the request is idle");
        // SAFETY: the request owns it, and no operation is under way.
        unsafe { buffer.0.as_mut() }
    }

    /// Waits for the operation, if one is under way.
    #[inline(always)]
    pub(super) fn finish(&mut self, call: Call) -> Result<Status> {
        let Some(started) = &self.started else { return Ok(Status::NONE) };
        let outcome = started.wait(&self.communicator, self.communicator.caller(call));
        self.started = None;
        outcome
    }

    /// Gives the buffer back, after the operation has ended with `outcome`.
    #[inline(always)]
    pub(super) fn give_back(&mut self, outcome: Result<Status>) -> Result<(B, Status)> {
        let Some(buffer) = self.buffer.take() else {
            let error = Error::new(ErrorKind::InvalidUsage, "this request has already given back its buffer");
            return Err(self.communicator.blame(self.call, error));
        };
        outcome.map(|status| (buffer.into_inner(), status))
    }

    fn id(&self) -> engine::Request {
        self.started.as_ref().map_or(engine::Request::COMPLETE, |started| started.request)
    }

    fn report(&self, is_done: bool) -> bool {
        self.is_reported.set(is_done);
        is_done
    }

    /// Waits until the operation has ended, and gives the buffer back.
    ///
    /// MPI: `MPI_Wait`.
    #[track_caller]
    pub fn wait(mut self) -> Result<(B, Status)> {
        let outcome = self.finish(Call::here("wait"));
        self.give_back(outcome)
    }

    /// Asks to withdraw a send, a receive or a probe that has not matched. It never waits.
    ///
    /// Waiting for the request then gives [`ErrorKind::Cancelled`], or the usual outcome if it was too late. It always
    /// is for a collective, and for a short send, which has left at once.
    ///
    /// MPI: `MPI_Cancel`.
    pub fn cancel(&self) {
        self.communicator.comm().engine().cancel(self.id());
    }

    /// Whether [`wait`](Self::wait) would return at once.
    ///
    /// MPI: `MPI_Request_get_status`.
    #[track_caller]
    pub fn is_done(&self) -> bool {
        self.report(self.communicator.comm().engine().test_any(Call::here("is_done"), &[self.id()]))
    }

    /// Like [`is_done`](Self::is_done), but first waits up to `timeout` for that. The operation goes on either way.
    #[track_caller]
    pub fn is_done_within(&self, timeout: Duration) -> bool {
        self.report(self.ends_within(Call::here("is_done_within"), self.id(), timeout))
    }

    fn ends_within(&self, call: Call, request: engine::Request, timeout: Duration) -> bool {
        let deadline = Instant::now().checked_add(timeout);
        matches!(self.communicator.comm().engine().wait_any_until(call, &[request], deadline), Ok(Some(_)))
    }

    /// Waits until one of the requests is done, and returns its index.
    ///
    /// MPI: `MPI_Waitany`.
    #[track_caller]
    pub fn wait_any(requests: &[Self]) -> Result<usize> {
        let operations = requests.iter().map(|each| (&each.communicator, each.id()));
        super::wait_any(Call::here("wait_any"), operations).inspect(|&index| _ = requests[index].report(true))
    }

    /// Leaves the message of a cancelled receive, if one had matched, for the next receive.
    fn put_back(&self, request: engine::Request, into: &Buffer) {
        let comm = self.communicator.comm();
        // Its sender's engine delivers the rest by itself, unless that process is stopped.
        let patience = Duration::from_secs(1 + (into.len() / SLOW_BYTES_PER_SECOND) as u64);
        if !comm.engine().is_done(request) && !self.ends_within(self.call, request, patience) {
            let error = Error::new(ErrorKind::TimedOut, "it was dropped while its message was stalled, which is lost");
            comm.engine().warn("dropped receive", &self.communicator.blame(self.call, error).to_string());
        } else if let Some(Ok(status)) = comm.engine().peek(request)
            && !status.cancelled
            && !status.truncated
        {
            // It fails only on a communicator that has failed, where nothing can be received any more.
            let _ = comm.put_back(self.call, request, into, &status);
        }
    }

    /// Gives up the operation. Its buffer lives as long as it needs to.
    fn detach(&mut self, started: Started) {
        started.cancel_if_unmatched(&self.communicator);
        if let Kind::Receive(into) = &started.kind
            && !self.is_reported.get()
        {
            self.put_back(started.request, into);
        }
        let engine = self.communicator.comm().engine();
        if engine.is_done(started.request) {
            engine.detach(started.request);
        } else {
            self.communicator.membership().keep_until_done(started.request, Box::new(self.buffer.take()));
        }
    }
}

impl<B: Send + 'static> Drop for Request<B> {
    #[inline]
    fn drop(&mut self) {
        if let Some(started) = self.started.take() {
            self.detach(started);
        }
    }
}

impl<B: Send + 'static> fmt::Debug for Request<B> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Request").field("communicator", &self.communicator).finish_non_exhaustive()
    }
}
