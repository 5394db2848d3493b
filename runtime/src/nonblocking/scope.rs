//! Nonblocking operations on borrowed buffers.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;

use smallvec::SmallVec;

use super::{Operation, Started};
use crate::{Communicator, Error, ErrorKind, Result, Sink, Source, Status};
use ringmesh_engine::{Call, Request, SendMode};

/// The operations of a scope in the order of their start; `None` once waited for.
type Operations = RefCell<SmallVec<[Option<Started>; 8]>>;

impl Communicator {
    /// Runs `work`, which may start operations on borrowed buffers, and then waits for all of them.
    ///
    /// If `work` returns an error or panics, nothing is waited for: receives that have not matched are cancelled, and
    /// if anything else is still under way, the communicator fails on this rank.
    ///
    /// MPI: `MPI_Waitall`.
    ///
    /// ```
    /// # ringmesh::testing::run(3, |world| {
    /// let (left, right) = ((world.rank() + 2) % 3, (world.rank() + 1) % 3);
    /// let (own, mut from_left, mut from_right) = (world.rank(), 0, 0);
    /// world.scope(|scope| {
    ///     scope.receive(&mut from_left, left, 0)?;
    ///     scope.receive(&mut from_right, right, 0)?;
    ///     scope.send(&own, left, 0)?;
    ///     scope.send(&own, right, 0)?;
    ///     Ok(())
    /// })?;
    /// assert_eq!((from_left, from_right), (left, right));
    /// # Ok(()) });
    /// ```
    ///
    /// A buffer must outlive the scope:
    ///
    /// ```compile_fail,E0597
    /// # ringmesh::testing::run(1, |world| {
    /// world.scope(|scope| {
    ///     let mut buffer = vec![0u8; 100];
    ///     std::mem::forget(scope.receive(&mut buffer, 0, 0)?);
    ///     Ok(())
    /// })
    /// # });
    /// ```
    #[track_caller]
    #[inline]
    pub fn scope<'env, R>(&'env self, work: impl FnOnce(&Scope<'env>) -> Result<R>) -> Result<R> {
        self.try_scope(work)
    }

    /// As [`scope`](Self::scope), for `work` that has an error type of its own, such as `Box<dyn Error>`.
    ///
    /// MPI: `MPI_Waitall`.
    ///
    /// ```
    /// # ringmesh::testing::run(1, |world| {
    /// let mut limit = 0;
    /// let outcome = world.try_scope(|scope| -> Result<u32, Box<dyn std::error::Error>> {
    ///     scope.broadcast(&mut limit, 0)?;
    ///     Ok("twelve".parse()?)
    /// });
    /// assert!(outcome.unwrap_err().is::<std::num::ParseIntError>());
    /// # Ok(()) });
    /// ```
    #[track_caller]
    #[inline]
    pub fn try_scope<'env, R, E: From<Error>>(
        &'env self,
        work: impl FnOnce(&Scope<'env>) -> Result<R, E>,
    ) -> Result<R, E> {
        let scope = Scope { communicator: self, open: RefCell::default(), buffers: PhantomData };
        let result = work(&scope)?;
        scope.wait_for_all(Call::here("scope"))?;
        Ok(result)
    }
}

/// Starts operations on buffers that are borrowed until its end. See [`Communicator::scope`].
pub struct Scope<'env> {
    pub(super) communicator: &'env Communicator,
    open: Operations,
    /// Invariant, so that the scope cannot pass for one of shorter-lived buffers.
    buffers: PhantomData<&'env mut &'env ()>,
}

impl<'env> Scope<'env> {
    /// Starts a [`send`](Communicator::send).
    ///
    /// MPI: `MPI_Isend`.
    #[track_caller]
    #[inline]
    pub fn send(&self, data: &'env (impl Source + ?Sized), to: usize, tag: u32) -> Result<Pending<'_>> {
        self.send_as(Call::here("send"), data, (to, tag), SendMode::Standard)
    }

    /// Starts a [`send_synchronous`](Communicator::send_synchronous).
    ///
    /// MPI: `MPI_Issend`.
    #[track_caller]
    pub fn send_synchronous(&self, data: &'env (impl Source + ?Sized), to: usize, tag: u32) -> Result<Pending<'_>> {
        self.send_as(Call::here("send_synchronous"), data, (to, tag), SendMode::Synchronous)
    }

    #[inline(always)]
    fn send_as(
        &self,
        call: Call,
        data: &'env (impl Source + ?Sized),
        to: (usize, u32),
        mode: SendMode,
    ) -> Result<Pending<'_>> {
        // SAFETY: the buffer is borrowed for longer than the scope, which ends all its operations.
        self.start(call, &unsafe { Operation::send(self.communicator, call, data, to, mode) }?)
    }

    /// Starts a [`receive`](Communicator::receive).
    ///
    /// MPI: `MPI_Irecv`.
    #[track_caller]
    #[inline]
    pub fn receive(
        &self,
        into: &'env mut (impl Sink + ?Sized),
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Pending<'_>> {
        let call = Call::here("receive");
        // SAFETY: the buffer is borrowed for longer than the scope, which ends all its operations.
        self.start(call, &unsafe { Operation::receive(self.communicator, call, into, from.into(), tag.into()) }?)
    }

    #[inline(always)]
    pub(super) fn start(&self, call: Call, operation: &Operation) -> Result<Pending<'_>> {
        let started = operation.start(self.communicator, call)?;
        let (mut open, request) = (self.open.borrow_mut(), started.request);
        open.push(Some(started));
        Ok(Pending { communicator: self.communicator, open: &self.open, index: open.len() - 1, request })
    }

    /// Gives the first error, once all operations have ended.
    fn wait_for_all(&self, call: Call) -> Result<()> {
        let (caller, mut outcome, mut flushed) = (self.communicator.caller(call), Ok(()), false);
        for place in self.open.borrow_mut().iter_mut() {
            // Any wait pushes out the short sends that were held back to go together.
            if let Some(started) = place.as_ref().filter(|started| started.request != Request::COMPLETE || !flushed) {
                outcome = outcome.and(started.wait(self.communicator, caller).map(drop));
                flushed = true;
            }
            *place = None;
        }
        outcome
    }
}

/// Makes the engine let go of the buffers, without waiting for any other rank.
impl Drop for Scope<'_> {
    fn drop(&mut self) {
        let (comm, engine) = (self.communicator.comm(), self.communicator.comm().engine());
        for started in self.open.get_mut().iter().flatten() {
            started.cancel_if_unmatched(self.communicator);
            if !engine.is_done(started.request) {
                comm.abandon(Error::new(ErrorKind::Aborted, "a scope failed while its operations were under way"));
            }
            engine.detach(started.request);
        }
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Scope").field("communicator", self.communicator).finish_non_exhaustive()
    }
}

/// An operation of a [`Scope`]. If it is dropped, the scope waits for it.
///
/// MPI: `MPI_Request`.
pub struct Pending<'scope> {
    communicator: &'scope Communicator,
    open: &'scope Operations,
    index: usize,
    request: Request,
}

impl Pending<'_> {
    /// Waits until the operation has ended.
    ///
    /// MPI: `MPI_Wait`.
    #[track_caller]
    #[inline]
    pub fn wait(self) -> Result<Status> {
        let (on, call, mut open) = (self.communicator, Call::here("wait"), self.open.borrow_mut());
        let outcome = open[self.index].as_ref().map(|started| started.wait(on, on.caller(call)));
        open[self.index] = None;
        outcome.unwrap_or(Ok(Status::NONE))
    }

    /// Whether [`wait`](Self::wait) would return at once.
    ///
    /// MPI: `MPI_Request_get_status`.
    #[track_caller]
    pub fn is_done(&self) -> bool {
        self.communicator.comm().engine().test_any(Call::here("is_done"), &[self.request])
    }

    /// Waits until one of the operations is done, and returns its index.
    ///
    /// MPI: `MPI_Waitany`.
    #[track_caller]
    pub fn wait_any(operations: &[Self]) -> Result<usize> {
        super::wait_any(Call::here("wait_any"), operations.iter().map(|each| (each.communicator, each.request)))
    }
}

impl fmt::Debug for Pending<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Pending").field("index", &self.index).finish_non_exhaustive()
    }
}
