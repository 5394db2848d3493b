//! Nonblocking operations on borrowed buffers.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;

use smallvec::SmallVec;

use super::start;
use crate::{Communicator, Error, ErrorKind, Reduction, Result, Sink, Source, Status};
use ringmesh_engine::{Call, Request};

impl Communicator {
    /// Runs `work`, which may start operations on borrowed buffers, and then waits for all of them.
    ///
    /// If `work` returns an error or panics, nothing is waited for: receives that have not matched are cancelled, and
    /// if anything else is still under way, the communicator fails on this rank.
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
        let scope = Scope { communicator: self, open: RefCell::default(), buffers: PhantomData };
        let result = work(&scope)?;
        scope.wait_for_all(Call::here("scope")).map(|()| result)
    }
}

/// Starts operations on buffers that are borrowed until its end. See [`Communicator::scope`].
pub struct Scope<'env> {
    communicator: &'env Communicator,
    /// In the order of their start; `None` once waited for.
    open: RefCell<SmallVec<[Option<Operation>; 8]>>,
    /// Invariant, so that the scope cannot pass for one of shorter-lived buffers.
    buffers: PhantomData<&'env mut &'env ()>,
}

#[derive(Clone, Copy)]
struct Operation {
    request: Request,
    is_receive: bool,
}

impl<'env> Scope<'env> {
    /// Starts a [`send`](Communicator::send).
    #[track_caller]
    #[inline]
    pub fn send(&self, data: &'env (impl Source + ?Sized), to: usize, tag: u32) -> Result<Pending<'_>> {
        // SAFETY: the buffer is borrowed for longer than the scope, which ends all its operations.
        Ok(self.track(unsafe { start::send(self.communicator, Call::here("send"), data, to, tag) }?, false))
    }

    /// Starts a [`receive`](Communicator::receive).
    #[track_caller]
    #[inline]
    pub fn receive(
        &self,
        into: &'env mut (impl Sink + ?Sized),
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Pending<'_>> {
        let call = Call::here("receive");
        // SAFETY: as in `send`.
        Ok(self.track(unsafe { start::receive(self.communicator, call, into, from.into(), tag.into()) }?, true))
    }

    /// Starts a [`broadcast`](Communicator::broadcast).
    #[track_caller]
    pub fn broadcast(&self, data: &'env mut (impl Sink + ?Sized), root: usize) -> Result<Pending<'_>> {
        // SAFETY: as in `send`.
        Ok(self.track(unsafe { start::broadcast(self.communicator, Call::here("broadcast"), data, root) }?, false))
    }

    /// Starts an [`allreduce_in_place`](Communicator::allreduce_in_place).
    #[track_caller]
    pub fn allreduce<D: Sink + ?Sized>(
        &self,
        data: &'env mut D,
        op: impl Reduction<D::Element>,
    ) -> Result<Pending<'_>> {
        // SAFETY: as in `send`.
        Ok(self.track(unsafe { start::allreduce(self.communicator, Call::here("allreduce"), data, op) }?, false))
    }

    /// Starts an [`allgather_in_place`](Communicator::allgather_in_place).
    #[track_caller]
    pub fn allgather(&self, data: &'env mut (impl Sink + ?Sized)) -> Result<Pending<'_>> {
        // SAFETY: as in `send`.
        Ok(self.track(unsafe { start::allgather(self.communicator, Call::here("allgather"), data) }?, false))
    }

    #[inline]
    fn track(&self, request: Request, is_receive: bool) -> Pending<'_> {
        let mut open = self.open.borrow_mut();
        open.push(Some(Operation { request, is_receive }));
        Pending { communicator: self.communicator, open: &self.open, index: open.len() - 1, request }
    }

    /// Gives the first error. Even after one, the others end: a truncation spoils nothing, and anything else fails all.
    fn wait_for_all(&self, call: Call) -> Result<()> {
        let (mut outcome, mut flushed) = (Ok(()), false);
        for Operation { request, .. } in self.open.borrow_mut().iter_mut().filter_map(Option::take) {
            // Any wait pushes out the short sends that were held back to go together.
            if request != Request::COMPLETE || !flushed {
                outcome = outcome.and(wait(self.communicator, call, request).map(drop));
                flushed = true;
            }
        }
        outcome
    }
}

#[inline]
fn wait(communicator: &Communicator, call: Call, request: Request) -> Result<Status> {
    Status::checked(communicator.comm().engine().wait(call, request)?, call, communicator.comm())
}

/// Makes the engine let go of the buffers, without waiting for any other rank.
impl Drop for Scope<'_> {
    fn drop(&mut self) {
        let (comm, engine) = (self.communicator.comm(), self.communicator.comm().engine());
        for operation in self.open.get_mut().iter().flatten() {
            if operation.is_receive {
                engine.cancel(operation.request);
            }
            if !engine.is_done(operation.request) {
                comm.abandon(Error::new(ErrorKind::Aborted, "a scope failed while its operations were under way"));
            }
            engine.detach(operation.request);
        }
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Scope").field("communicator", self.communicator).finish_non_exhaustive()
    }
}

/// An operation of a [`Scope`]. If it is dropped, the scope waits for it.
pub struct Pending<'scope> {
    communicator: &'scope Communicator,
    open: &'scope RefCell<SmallVec<[Option<Operation>; 8]>>,
    index: usize,
    request: Request,
}

impl Pending<'_> {
    /// Waits until the operation has ended.
    #[track_caller]
    #[inline]
    pub fn wait(self) -> Result<Status> {
        let outcome = wait(self.communicator, Call::here("wait"), self.request);
        self.open.borrow_mut()[self.index] = None;
        outcome
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        super::poll(self.communicator, self.request)
    }

    /// Waits until one of the operations is done, and returns its index.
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
