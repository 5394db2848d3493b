//! The origin's side: the operations of this rank on one part, from their call to their answer.

use std::collections::VecDeque;

use ringmesh_datatypes::Basic;
use smallvec::SmallVec;

use super::server::Breach;
use super::traffic::Purpose;
use super::wire::{Demand, Frame, LONGEST_LAYOUT, Refusal};
use crate::data::View;
use crate::state::State;
use crate::window::access::{STEP, Spot, VERSION, Verb};
use crate::window::{LINE, LockMode};
use crate::{Buffer, Error, ErrorKind, Request, Result, Status};

/// What a frame counts for beyond its operand and result.
pub const FRAME_COST: usize = 256;
/// The most that may be unanswered. A link through shared memory takes no more than the smallest, and the rest would
/// have to be copied to wait for it.
const SMALLEST_BUDGET: usize = 256 << 10;
pub const LARGEST_BUDGET: usize = 2 << 20;
/// Confirmation is asked for this many times per budget, so that it comes back while it is spent.
const CONFIRMATIONS: usize = 4;
/// With more jobs than this waiting for budget, the caller waits too.
const LONGEST_QUEUE: usize = 1024;
/// Operands up to this length are copied, so they may lie on the caller's stack.
const COPIED: usize = 2 * LINE + VERSION;

enum Operand {
    Copied(SmallVec<[u8; 32]>),
    Lent(Buffer),
}

enum Job {
    Access {
        verb: Verb,
        offset: isize,
        laid_out: bool,
        first: usize,
        len: usize,
        operand: Operand,
        result: Buffer,
    },
    Layout {
        encoded: Vec<u8>,
        count: usize,
    },
    /// A demand without payload, which is confirmed.
    Signal(Demand),
}

/// An answer that is due.
struct Due {
    result: Buffer,
    /// The budget that it gives back.
    cost: usize,
    /// How many jobs are complete with it.
    jobs: u64,
}

/// Jobs are numbered from 1 in the order of their calls, so each count below is also the number of the latest such job.
#[derive(Default)]
pub struct Lane {
    window: u64,
    peer: u32,
    queue: VecDeque<Job>,
    /// How many bytes of the first job in the queue have been sent.
    progress: usize,
    due: VecDeque<Due>,
    /// Operations that end once that many jobs are complete.
    waiters: Vec<(u64, Request)>,
    called: u64,
    sent: u64,
    complete: u64,
    /// The latest jobs that will be answered, that have a result, and that have a lent operand.
    answered: u64,
    reading: u64,
    borrowing: u64,
    unanswered_cost: usize,
    unconfirmed_cost: usize,
    /// The layout that the target will hold once the queue is sent.
    layout: (Vec<u8>, usize),
    refusal: Option<Error>,
}

impl Lane {
    pub(super) fn new(window: u64, peer: u32) -> Self {
        Self { window, peer, ..Self::default() }
    }

    pub fn is_congested(&self) -> bool {
        self.queue.len() > LONGEST_QUEUE
    }

    /// Starts an operation, but for its first `done` bytes. Its frames may wait in user space for others, until the engine's next pass.
    pub(in super::super) fn access(
        &mut self,
        state: &mut State,
        verb: Verb,
        spot: Spot,
        done: usize,
        operand: &Buffer,
        result: &Buffer,
    ) -> Result<()> {
        // A long row gets a layout too, so that the target knows at the first step how far it will reach.
        let layout = spot.layout.or_else(|| (spot.len > STEP).then(|| (Basic::Byte.datatype(), spot.len)));
        if let Some((datatype, count)) = layout {
            let mut encoded = Vec::new();
            datatype.encode(&mut encoded);
            if encoded.len() > LONGEST_LAYOUT {
                let text = format!("the target's datatype takes more than {LONGEST_LAYOUT} bytes to describe");
                return Err(Error::new(ErrorKind::InvalidArgument, text));
            }
            if (&encoded, count) != (&self.layout.0, self.layout.1) {
                self.layout = (encoded.clone(), count);
                self.add(Job::Layout { encoded, count });
            }
        }
        let (operand_len, result_len) = verb.lengths(spot.len);
        let operand = if operand_len <= COPIED {
            let mut bytes = SmallVec::from_elem(0, operand_len);
            operand.view().read(0, &mut bytes);
            Operand::Copied(bytes)
        } else {
            self.borrowing = self.called + 1;
            Operand::Lent(operand.clone())
        };
        let (offset, len) = (spot.offset, spot.len);
        self.add(Job::Access {
            verb,
            offset,
            laid_out: layout.is_some(),
            first: done,
            len,
            operand,
            result: result.clone(),
        });
        if result_len > 0 {
            (self.answered, self.reading) = (self.called, self.called);
        }
        self.pump(state);
        Ok(())
    }

    #[inline]
    fn add(&mut self, job: Job) {
        self.called += 1;
        self.queue.push_back(job);
    }

    fn signal(&mut self, state: &mut State, demand: Demand) {
        self.add(Job::Signal(demand));
        self.answered = self.called;
        self.pump(state);
    }

    /// An operation that ends once all called so far are complete at the target.
    pub fn flush(&mut self, state: &mut State) -> Result<Request> {
        if self.answered < self.called {
            self.signal(state, Demand::Flush);
        }
        self.once_complete(state, self.called)
    }

    /// An operation that ends once all called so far have let go of their buffers.
    pub fn flush_locally(&mut self, state: &mut State) -> Result<Request> {
        if self.sent < self.borrowing { self.flush(state) } else { self.once_complete(state, self.reading) }
    }

    /// Releases the target's lock after all operations so far, and flushes them.
    pub fn unlock(&mut self, state: &mut State, mode: LockMode) -> Result<Request> {
        if self.complete == self.called {
            self.tell(state, Demand::Unlock(mode));
        } else {
            self.signal(state, Demand::Unlock(mode));
        }
        self.flush(state)
    }

    /// An operation that ends once the target's lock is taken.
    pub fn lock(&mut self, state: &mut State, mode: LockMode) -> Request {
        let request = state.begin_access(self.window, self.peer, Purpose::Lock);
        self.tell(state, Demand::Lock { mode, token: request.0 });
        request
    }

    pub fn tell_released(&self, state: &mut State) {
        self.tell(state, Demand::Released);
    }

    /// Sends a demand at once, ahead of the queue.
    fn tell(&self, state: &mut State, demand: Demand) {
        state.send_frame(self.peer, Frame::Demand { demand, confirm: false }.encode(self.window, 0), &[]);
    }

    fn once_complete(&mut self, state: &mut State, jobs: u64) -> Result<Request> {
        if self.complete >= jobs {
            return self.refusal.take().map_or(Ok(Request::COMPLETE), Err);
        }
        let request = state.begin_access(self.window, self.peer, Purpose::Completion);
        self.waiters.push((jobs, request));
        Ok(request)
    }

    /// Sends from the queue as far as the budget goes.
    fn pump(&mut self, state: &mut State) {
        let budget = if state.mesh.is_tcp(self.peer) { state.limits.credit } else { 0 };
        let budget = budget.clamp(SMALLEST_BUDGET, LARGEST_BUDGET);
        while let Some(job) = self.queue.front().filter(|_| self.unanswered_cost < budget) {
            let done = self.progress;
            let (demand, payload, result, last) = match job {
                Job::Signal(demand) => (*demand, View::of(&[]), Buffer::EMPTY, true),
                Job::Layout { encoded, count } => {
                    self.progress = encoded.len().min(done + STEP);
                    let last = self.progress == encoded.len();
                    let piece = View::of(&encoded[done..self.progress]);
                    (Demand::Layout { count: last.then_some(*count) }, piece, Buffer::EMPTY, last)
                }
                &Job::Access { verb, offset, laid_out, first, len: total, ref operand, ref result } => {
                    let done = done.max(first);
                    let (from, into, len) = verb.step(done, total);
                    self.progress = done + len;
                    let operand = match operand {
                        Operand::Copied(bytes) => View::of(bytes),
                        Operand::Lent(buffer) => buffer.view(),
                    };
                    let demand = Demand::Access { verb, offset, start: laid_out.then_some(done), len };
                    let last = self.progress == total;
                    (demand, operand.slice(from.start, from.len()), result.slice(into.start, into.len()), last)
                }
            };
            let cost = FRAME_COST + payload.len() + result.len();
            self.unanswered_cost += cost;
            self.unconfirmed_cost += cost;
            self.sent += u64::from(last);
            let confirm =
                matches!(job, Job::Signal(_)) || !result.is_empty() || self.unconfirmed_cost >= budget / CONFIRMATIONS;
            if confirm {
                self.due.push_back(Due { result, cost: std::mem::take(&mut self.unconfirmed_cost), jobs: self.sent });
            }
            let header = Frame::Demand { demand, confirm }.encode(self.window, payload.len());
            state.send_view(self.peer, header, payload, true);
            if last {
                self.progress = 0;
                self.queue.pop_front();
            }
        }
    }

    pub(super) fn take_answer(
        &mut self,
        state: &mut State,
        refusal: Option<Refusal>,
        result: &[u8],
    ) -> Result<(), Breach> {
        let fits = |due: &mut Due| result.len() == due.result.len() || (refusal.is_some() && result.is_empty());
        if !self.due.front_mut().is_some_and(fits) {
            return Err("an answer from a window that nobody asked for");
        }
        if let Some(due) = self.due.pop_front() {
            due.result.view().write(0, result);
            self.unanswered_cost -= due.cost;
            self.complete = due.jobs;
        }
        if let Some(refusal) = refusal {
            self.refusal.get_or_insert_with(|| explain(refusal, self.peer));
        }
        // Another thread's call may have been the one refused, so all that wait now hear of it.
        let mut told = false;
        self.waiters.retain(|&(jobs, request)| {
            let ends = jobs <= self.complete;
            if ends {
                state.finish(request, self.refusal.clone().map_or(Ok(Status::default()), Err));
                told = true;
            }
            !ends
        });
        self.refusal.take_if(|_| told);
        self.pump(state);
        Ok(())
    }
}

#[cold]
fn explain(refusal: Refusal, peer: u32) -> Error {
    match refusal {
        Refusal::Outside { offset, len } => Error::new(
            ErrorKind::OutOfBounds,
            format!("rank {peer} refused an access to {len} bytes at {offset:#x}: they are not all in its window"),
        ),
        Refusal::Closed => Error::new(ErrorKind::InvalidUsage, format!("rank {peer} has freed the window")),
    }
}
