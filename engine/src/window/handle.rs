//! A rank's handle on a window, and the way that every operation on its memory takes.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;

use super::Target;
use crate::data::View;
use crate::membership::check_rank;
use crate::message::Messages;
use crate::platform::Pacing;
use crate::progress::{Entered, State};
use crate::rma::Origin;
use crate::rma::access::{Operation, Region, STEP};
use crate::rma::memory::{Part, racy};
use crate::{Buffer, Call, Comm, Error, ErrorKind, Request, Result};

/// How often a caller yields its core for a latch or a lock before it leaves the waiting to the part's owner.
pub(super) const YIELDS: u32 = 400;
/// A program may poll a mapped part, which never enters the engine. So after this weight of direct accesses it serves
/// its peers and lets others have the core. A write weighs 1, and whatever may be a poll [`POLL`].
const PROGRESS_EVERY: u32 = 4096;
pub(super) const POLL: u32 = PROGRESS_EVERY / 32;

thread_local! {
    /// Whether this thread may have stored into a mapped part since its last fence. An atomic instruction needs none.
    pub(super) static UNFENCED: Cell<bool> = const { Cell::new(false) };
}

/// What all ranks know of one rank's part.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Its size in bytes.
    pub len: usize,
    /// What its owner gave as [`WindowOptions::unit`](super::WindowOptions::unit).
    pub unit: usize,
    /// Its address in this process, if it has one.
    pub mapped_at: Option<usize>,
}

pub(super) struct Member {
    pub extent: Extent,
    /// In its owner's process. It is as aligned as in any other.
    pub address: usize,
    pub part: Option<Part>,
    /// Set if the part's lock is mapped here, whether or not its memory is.
    pub lock: Option<Part>,
}

/// How a caller learns that an operation has let go of its buffers. On a mapped part it has on return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// By a later flush, unlock or fence.
    Deferred,
    /// The same, where that will be a fence. The target will then be there to serve frames.
    Fenced,
    /// By the request that is returned.
    Request,
    /// By the return of the call.
    Blocking,
}

/// Memory of all ranks of a communicator. Any thread may use it.
///
/// The operations of one rank on one part take effect in the order of their calls. Dropping a window without
/// [`Window::free`] fails it on all ranks.
pub struct Window {
    /// Its own, so that a failure and the messages of synchronization concern the window alone.
    pub(super) comm: Comm,
    pub(super) members: Box<[Member]>,
    /// Set once the engine has closed it, for whatever reason.
    pub(super) closed: Arc<AtomicBool>,
    dynamic: bool,
    reservations: bool,
    /// Some part is not mapped here, and so this rank's is not mapped everywhere.
    pub(super) served: bool,
    /// Whether a caller that polls keeps others from running.
    must_yield: bool,
    direct_accesses: AtomicU32,
}

impl Window {
    pub(super) fn unfinished(comm: Comm, closed: Arc<AtomicBool>, dynamic: bool, reservations: bool) -> Self {
        let (members, direct_accesses) = Default::default();
        Self { comm, members, closed, dynamic, reservations, served: false, must_yield: false, direct_accesses }
    }

    pub(super) fn finish(&mut self, members: Box<[Member]>) {
        self.served = members.iter().any(|member| member.part.is_none());
        self.must_yield = self.served || self.comm.engine().shared.pacing != Pacing::Spin;
        self.members = members;
        if self.served {
            let state = &mut *self.comm.engine().shared.enter_quietly();
            state.windows.mark_served(self.comm.id(), &mut state.messages);
        }
    }

    /// Stops serving it. Only for a rank that knows that the others have done with it, or that it has failed.
    pub fn close(&self) {
        let state = &mut *self.comm.engine().shared.enter_quietly();
        state.windows.close(self.comm.id(), &mut state.messages);
        self.closed.store(true, Relaxed);
    }

    /// Its ranks.
    #[inline]
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// Whether it allows [`Window::load_linked`].
    pub fn has_reservations(&self) -> bool {
        self.reservations
    }

    /// `None` for a rank that is out of range.
    #[inline]
    pub fn extent(&self, rank: u32) -> Option<Extent> {
        self.members.get(rank as usize).map(|member| member.extent)
    }

    #[cold]
    pub(super) fn error(&self, call: Call, kind: ErrorKind, text: String) -> Error {
        Error::new(kind, text).in_call(call, self.comm.engine().rank())
    }

    #[cold]
    fn why_closed(&self, call: Call) -> Error {
        let freed = || Error::new(ErrorKind::InvalidUsage, "the window has been freed");
        self.comm.error().unwrap_or_else(freed).in_call(call, self.comm.engine().rank())
    }

    /// A failure must also reach a caller that only ever touches mapped memory, or it could poll for ever.
    #[inline(always)]
    pub(super) fn ensure_open(&self, call: Call) -> Result<()> {
        if self.closed.load(Relaxed) { Err(self.why_closed(call)) } else { Ok(()) }
    }

    #[inline(always)]
    pub(super) fn member(&self, call: Call, rank: u32) -> Result<&Member> {
        self.ensure_open(call)?;
        check_rank("rank", rank, self.members.len()).map_err(|error| error.in_call(call, self.comm.engine().rank()))?;
        Ok(&self.members[rank as usize])
    }

    /// Notes work that went past the engine.
    #[inline(always)]
    pub(super) fn count_direct_access(&self, weight: u32) {
        if self.must_yield {
            let direct_accesses = self.direct_accesses.load(Relaxed) + weight;
            self.direct_accesses.store(if direct_accesses < PROGRESS_EVERY { direct_accesses } else { 0 }, Relaxed);
            if direct_accesses >= PROGRESS_EVERY {
                self.give_way();
            }
        }
    }

    #[cold]
    fn give_way(&self) {
        if self.served { self.comm.engine().progress() } else { thread::yield_now() }
    }

    /// Works on the queue of operations for the part of `rank`.
    #[inline]
    pub(super) fn with_origin<T>(
        &self,
        call: Call,
        state: &mut Entered,
        rank: u32,
        work: impl FnOnce(&mut Messages, &mut Origin) -> Result<T>,
    ) -> Result<T> {
        let State { windows, messages, .. } = &mut **state;
        let outcome = match windows.origin(self.comm.id(), self.comm.world_ranks()[rank as usize]) {
            Some(origin) => work(messages, origin),
            None => Err(Error::new(ErrorKind::InvalidUsage, "the window has been freed")),
        };
        outcome.map_err(|error| error.in_call(call, self.comm.engine().rank()))
    }

    /// Checks an operation, and does or starts it.
    pub(super) fn access(
        &self,
        call: Call,
        operation: Operation,
        Target { rank, region }: Target,
        (operand, result): (&Buffer, &Buffer),
        completion: Completion,
    ) -> Result<Request> {
        let member = self.member(call, rank)?;
        if region.len == 0 && !matches!(operation, Operation::LoadLinked | Operation::StoreConditional) {
            return Ok(Request::COMPLETE);
        }
        if !region.reach().is_some_and(|reach| self.dynamic || reach.end <= member.extent.len) {
            return Err(self.outside(call, rank, region));
        }
        if let Some(check) = operation.check(region, self.reservations) {
            return Err(self.error(call, ErrorKind::InvalidArgument, check));
        }
        let (operand_len, result_len) = operation.lengths(region.len);
        if operand.len() < operand_len || result.len() < result_len {
            let len = if operand.len() < operand_len { operand.len() } else { result.len() };
            let text = format!("the target has {} bytes, but the buffer here only {len}", region.len);
            return Err(self.error(call, ErrorKind::Truncated, text));
        }
        let mut done = 0;
        // Each step latches its own lines, so none may end within a line.
        while self.reservations && region.len - done > STEP {
            let end = region.end_of_step(done, operation.unit());
            let step = Target { rank, region }.first(end);
            self.perform(call, operation, (step, done), (operand, result), Completion::Deferred)?;
            done = end;
        }
        self.perform(call, operation, (Target { rank, region }, done), (operand, result), completion)
    }

    /// Does or starts a checked operation, but for its first `done` bytes.
    #[inline(always)]
    fn perform(
        &self,
        call: Call,
        operation: Operation,
        (Target { rank, region }, mut done): (Target, usize),
        (operand, result): (&Buffer, &Buffer),
        mut completion: Completion,
    ) -> Result<Request> {
        let member = &self.members[rank as usize];
        if let Some(part) = &member.part {
            UNFENCED.set(true);
            done = Self::apply_directly(part, operation, (region, done), operand, result);
            if done == region.len {
                self.count_direct_access(if operation.lengths(region.len).1 == 0 { 1 } else { POLL });
                return Ok(Request::COMPLETE);
            }
            // Later operations will go directly again, and must not pass this one.
            completion = Completion::Blocking;
        }
        let is_plain = region.layout.is_none() && !self.dynamic && !self.reservations && member.part.is_none();
        if is_plain && operation == Operation::Get {
            self.count_direct_access(POLL);
        }
        let mut state = self.comm.enter(call)?;
        let (request, wait) = self.with_origin(call, &mut state, rank, |messages, origin| {
            let address = member.address.wrapping_add_signed(region.offset);
            let is_done = match (operation, &member.lock) {
                (Operation::Get, _) if is_plain => origin.fetch(messages, address, result, region.len),
                (Operation::Put, Some(part)) if is_plain => {
                    let has_own_core = self.comm.engine().shared.pacing == Pacing::Spin;
                    let answers_soon = completion == Completion::Fenced && has_own_core;
                    // SAFETY: the region has been checked against the length of the part.
                    unsafe { origin.store(messages, (part, address), operand, region.len, answers_soon) }
                }
                _ => false,
            };
            if is_done {
                return Ok((Request::COMPLETE, false));
            }
            origin.access(messages, operation, region, done, operand, result)?;
            Ok(match completion {
                _ if member.part.is_some() || origin.is_congested() => (origin.flush(messages)?, true),
                Completion::Deferred | Completion::Fenced => (Request::COMPLETE, false),
                _ => (origin.flush_locally(messages)?, completion == Completion::Blocking),
            })
        })?;
        if wait && request != Request::COMPLETE {
            return state.wait(call, request).map(|_| Request::COMPLETE);
        }
        Ok(request)
    }

    /// For a checked operation. Returns how far it got before a latch stayed taken.
    #[inline]
    fn apply_directly(
        part: &Part,
        operation: Operation,
        (region, mut done): (Region, usize),
        operand: &Buffer,
        result: &Buffer,
    ) -> usize {
        while done < region.len {
            let (from, into, len) = if part.is_plain_copy(operation) {
                (0..operation.lengths(region.len).0, 0..operation.lengths(region.len).1, region.len)
            } else {
                operation.step(done, region.len)
            };
            let operand = operand.view().slice(from.start, from.len());
            let result = result.view().slice(into.start, into.len());
            // SAFETY: the caller has checked the region against this part's length, and the operation against the region.
            if unsafe { part.apply(operation, region.slice(done, len), operand, result, YIELDS) }.is_err() {
                break;
            }
            done += len;
        }
        done
    }

    #[cold]
    fn outside(&self, call: Call, rank: u32, region: Region) -> Error {
        let place = region.reach().map_or_else(
            || format!("{} bytes at offset {}", region.len, region.offset),
            |reach| format!("bytes {} to {}", reach.start, reach.end - 1),
        );
        let len = self.members[rank as usize].extent.len;
        self.error(
            call,
            ErrorKind::OutOfBounds,
            format!("{place} are not all in the window of rank {rank}, which has {len}"),
        )
    }

    /// The short way for a put or a get: the target's bytes, if a plain copy will do. Any doubt is left to the long way.
    #[inline(always)]
    fn row(&self, Target { rank, region }: Target, buffer: &Buffer) -> Option<View<'_>> {
        let simple = region.layout.is_none() && buffer.len() >= region.len && !self.closed.load(Relaxed);
        self.members.get(rank as usize)?.part.as_ref()?.row(region.offset, region.len).filter(|_| simple)
    }

    /// Copies the start of `from` to the target.
    #[inline]
    pub fn put(&self, call: Call, from: &Buffer, target: Target, completion: Completion) -> Result<Request> {
        let Some(row) = self.row(target, from) else {
            return self.access(call, Operation::Put, target, (from, &Buffer::EMPTY), completion);
        };
        racy::put(row, from.view());
        UNFENCED.set(true);
        self.count_direct_access(1);
        Ok(Request::COMPLETE)
    }

    /// Copies the target to the start of `into`.
    #[inline]
    pub fn get(&self, call: Call, into: &Buffer, target: Target, completion: Completion) -> Result<Request> {
        let Some(row) = self.row(target, into) else {
            return self.access(call, Operation::Get, target, (&Buffer::EMPTY, into), completion);
        };
        racy::get(row, into.view());
        self.count_direct_access(POLL);
        Ok(Request::COMPLETE)
    }

    /// Opens `len` bytes at `address` to the others, in a window of attached memory.
    ///
    /// # Safety
    /// They must stay valid, for any bytes, until they are detached or the window is freed or dropped.
    pub unsafe fn attach(&self, call: Call, address: usize, len: usize) -> Result<()> {
        let mut state = self.comm.enter(call)?;
        let attached = state.windows.server(self.comm.id()).and_then(|server| server.attached());
        if attached.zip(address.checked_add(len)).is_some_and(|(attached, end)| attached.attach(address..end)) {
            return Ok(());
        }
        let text = format!("the {len} bytes at {address:#x} overlap memory that is attached already");
        Err(self.error(call, ErrorKind::InvalidArgument, text))
    }

    /// Takes back the memory that was attached at `address`.
    pub fn detach(&self, call: Call, address: usize) -> Result<()> {
        let mut state = self.comm.enter(call)?;
        let attached = state.windows.server(self.comm.id()).and_then(|server| server.attached());
        if attached.is_some_and(|attached| attached.detach(address)) {
            return Ok(());
        }
        Err(self.error(call, ErrorKind::InvalidArgument, format!("no memory was attached at {address:#x}")))
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let rank = self.comm.engine().rank();
        let (cause, mut state) = (self.comm.error(), self.comm.engine().shared.enter_quietly());
        if !self.closed.load(Relaxed) {
            // The others may hear of this before they hear of the loss that led to it.
            let error = cause.unwrap_or_else(|| {
                Error::new(ErrorKind::Aborted, format!("rank {rank} gave up a window without freeing it"))
            });
            state.revoke(self.comm.id(), error, true);
        }
        let state = &mut *state;
        state.windows.close(self.comm.id(), &mut state.messages);
    }
}
