//! Orders the operations on a window: flushes, fences, locks, and epochs between chosen ranks.

use std::sync::atomic::{Ordering, fence};

use super::handle::{POLL, UNFENCED, YIELDS};
use super::{LockMode, Window};
use crate::message::Messages;
use crate::progress::{Entered, State};
use crate::rma::Origin;
use crate::rma::memory::{Part, retry};
use crate::{Buffer, Call, Collective, Request, Result, SendMode};

/// The tags of the empty messages that open and close an epoch between chosen ranks.
const POSTED: i32 = 0;
const COMPLETED: i32 = 1;

/// A time in which chosen ranks may access this one's part. It ends once each has called [`Window::complete`].
pub struct Exposure(Vec<Request>);

/// Waits for all, so that none is left behind, and returns the first failure.
fn wait_for_all(state: &mut Entered, call: Call, started: Vec<Result<Request>>) -> Result<()> {
    started.into_iter().map(|request| state.wait(call, request?).map(drop)).fold(Ok(()), Result::and)
}

impl Window {
    /// Orders this thread's plain loads and stores of window memory against those that come after.
    #[inline]
    pub fn sync(&self, call: Call) -> Result<()> {
        self.count_direct_access(POLL);
        fence(Ordering::SeqCst);
        self.ensure_open(call)
    }

    /// Returns once this rank's operations on the part of `rank` are complete there or, with `locally`, here.
    #[inline(always)]
    pub fn flush(&self, call: Call, rank: u32, locally: bool) -> Result<()> {
        if self.member(call, rank)?.part.is_none() {
            return self.wait_for_target(call, rank, if locally { Origin::flush_locally } else { Origin::flush });
        }
        if !locally && UNFENCED.replace(false) {
            fence(Ordering::SeqCst);
        }
        Ok(())
    }

    #[inline(never)]
    fn wait_for_target(
        &self,
        call: Call,
        rank: u32,
        start: impl FnOnce(&mut Origin, &mut Messages) -> Result<Request>,
    ) -> Result<()> {
        let mut state = self.comm.enter(call)?;
        let request = self.with_origin(call, &mut state, rank, |messages, origin| start(origin, messages))?;
        state.wait(call, request).map(drop)
    }

    /// Like [`Window::flush`], for all ranks.
    pub fn flush_all(&self, call: Call, locally: bool) -> Result<()> {
        fence(Ordering::SeqCst);
        self.ensure_open(call)?;
        if !self.served {
            return Ok(());
        }
        let (mut state, mut started) = (self.comm.enter(call)?, Vec::new());
        let State { windows, messages, .. } = &mut *state;
        for origin in windows.origins(self.comm.id()) {
            match if locally { origin.flush_locally(messages) } else { origin.flush(messages) } {
                Ok(Request::COMPLETE) => {}
                request => started.push(request.map_err(|error| error.in_call(call, self.comm.engine().rank()))),
            }
        }
        state.messages.flush();
        wait_for_all(&mut state, call, started)
    }

    /// Returns once the operations that any rank called before are complete. A collective.
    pub fn fence(&self, call: Call) -> Result<()> {
        // A refused operation is this rank's error alone, and must not leave the others waiting.
        let flushed = self.flush_all(call, false);
        flushed.and(self.comm.run(call, &Collective::Barrier))
    }

    /// A fence after which the window is closed, even if it fails.
    pub fn free(&self, call: Call) -> Result<()> {
        let outcome = self.flush_all(call, false).and(self.comm.run(call, &Collective::WindowBarrier));
        self.close();
        outcome
    }

    /// Flushes, and starts the rest of [`Window::free`]. [`Window::close`] must follow the end of the request.
    pub fn start_free(&self, call: Call) -> Result<Request> {
        self.flush_all(call, false)?;
        self.comm.start(call, &Collective::WindowBarrier)
    }

    /// Whether the lock on a mapped part came free soon enough.
    fn try_lock(&self, part: &Part, mode: LockMode) -> bool {
        let attempt = || {
            // The holder may be a rank whose release this one has to serve.
            self.count_direct_access(POLL);
            part.lock().try_take(mode, false).then_some(())
        };
        retry(YIELDS, attempt).is_ok()
    }

    /// Returns once this rank holds the lock on the part of `rank`.
    pub fn lock(&self, call: Call, rank: u32, mode: LockMode) -> Result<()> {
        if self.member(call, rank)?.lock.as_ref().is_some_and(|part| self.try_lock(part, mode)) {
            return Ok(());
        }
        self.wait_for_target(call, rank, |origin, messages| Ok(origin.lock(messages, mode)))
    }

    /// Flushes the operations on the part of `rank`, and releases its lock, which this rank holds in that mode.
    pub fn unlock(&self, call: Call, rank: u32, mode: LockMode) -> Result<()> {
        let member = self.member(call, rank)?;
        let is_idle = || {
            self.with_origin(call, &mut self.comm.enter(call)?, rank, |_, origin| {
                origin.end_burst();
                Ok(origin.is_idle())
            })
        };
        let is_flushed = member.part.is_some() || (member.lock.is_some() && is_idle()?);
        match member.lock.as_ref().filter(|_| is_flushed) {
            None => self.wait_for_target(call, rank, |origin, messages| origin.unlock(messages, mode)),
            Some(part) if !part.lock().release(mode) => Ok(()),
            Some(_) if rank == self.comm.rank() => self.comm.enter(call).map(|mut state| state.retry_windows(false)),
            Some(_) => self.wait_for_target(call, rank, |origin, messages| {
                origin.tell_released(messages);
                Ok(Request::COMPLETE)
            }),
        }
    }

    /// Takes a shared lock on every part.
    pub fn lock_all(&self, call: Call) -> Result<()> {
        self.for_all_parts(
            call,
            |rank| self.lock(call, rank, LockMode::Shared),
            |origin, messages| Ok(origin.lock(messages, LockMode::Shared)),
        )
    }

    /// Undoes [`Window::lock_all`].
    pub fn unlock_all(&self, call: Call) -> Result<()> {
        self.for_all_parts(
            call,
            |rank| self.unlock(call, rank, LockMode::Shared),
            |origin, messages| origin.unlock(messages, LockMode::Shared),
        )
    }

    /// Does one thing for each part whose lock is mapped, and starts another for all other parts at once.
    fn for_all_parts(
        &self,
        call: Call,
        mapped: impl Fn(u32) -> Result<()>,
        start: impl Fn(&mut Origin, &mut Messages) -> Result<Request>,
    ) -> Result<()> {
        let ranks =
            |near: bool| (0..self.comm.size()).filter(move |&rank| self.members[rank as usize].lock.is_some() == near);
        ranks(true).try_for_each(mapped)?;
        if !self.served {
            return Ok(());
        }
        let mut state = self.comm.enter(call)?;
        let started = ranks(false)
            .map(|rank| self.with_origin(call, &mut state, rank, |messages, origin| start(origin, messages)));
        let started = started.collect();
        wait_for_all(&mut state, call, started)
    }

    /// Opens this rank's part to `origins`. With `tell`, they hear of it in [`Window::start`].
    pub fn post(&self, call: Call, origins: &[u32], tell: bool) -> Result<Exposure> {
        if tell {
            self.notify(call, origins, POSTED)?;
        }
        let listen = |&origin: &u32| self.comm.start_receive(call, &Buffer::EMPTY, Some(origin), Some(COMPLETED));
        origins.iter().map(listen).collect::<Result<_>>().map(Exposure)
    }

    /// Returns once all `targets` have posted for this rank.
    pub fn start(&self, call: Call, targets: &[u32]) -> Result<()> {
        targets
            .iter()
            .try_for_each(|&target| self.comm.receive(call, &Buffer::EMPTY, Some(target), Some(POSTED)).map(drop))
    }

    /// Flushes, and tells `targets` that this rank has done with them.
    pub fn complete(&self, call: Call, targets: &[u32]) -> Result<()> {
        let flushed = self.flush_all(call, false);
        flushed.and(self.notify(call, targets, COMPLETED))
    }

    /// Never waits for the receivers, even if they have no credit left to give.
    fn notify(&self, call: Call, ranks: &[u32], tag: i32) -> Result<()> {
        let engine = self.comm.engine();
        for &rank in ranks {
            engine.detach(self.comm.start_send(call, &Buffer::EMPTY, rank, tag, SendMode::Standard)?);
        }
        engine.wait(call, Request::COMPLETE).map(drop)
    }

    /// Whether an exposure has ended. With `block`, waits until it has.
    pub fn conclude(&self, call: Call, exposure: &mut Exposure, block: bool) -> Result<bool> {
        let engine = self.comm.engine();
        while let Some(&request) = exposure.0.last() {
            let outcome = if block { Some(engine.wait(call, request)) } else { engine.test(request) };
            let Some(outcome) = outcome else { return Ok(false) };
            exposure.0.pop();
            outcome?;
        }
        Ok(true)
    }
}
