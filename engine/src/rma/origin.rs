//! The origin's side: the operations of this rank on one part, from their call to their answer.

use std::collections::VecDeque;

use ringmesh_datatypes::Basic;
use smallvec::SmallVec;

use super::wire::{Command, Frame, LONGEST_LAYOUT, Refusal};
use crate::data::View;
use crate::message::{Key, Messages, Transfer, Violation};
use crate::request::Owner;
use crate::rma::access::{Operation, Region, STEP, VERSION};
use crate::rma::memory::Part;
use crate::rma::{LINE, LockMode};
use crate::{Buffer, Error, ErrorKind, Request, Result};

/// What a frame counts for beyond its operand and result.
pub const FRAME_COST: usize = 256;
/// The most that may be unanswered. A link through shared memory takes no more than the smallest, and the rest would
/// have to be copied to wait for it.
const SMALLEST_BUDGET: usize = 256 << 10;
pub const LARGEST_BUDGET: usize = 2 << 20;
/// Confirmation is asked for this many times per budget, so that it comes back while it is spent.
const CONFIRMATIONS: usize = 4;
/// With more entries than this waiting for budget, the caller waits too.
const LONGEST_QUEUE: usize = 1024;
/// Operands up to this length are copied, so they may lie on the caller's stack.
const COPIED: usize = 2 * LINE + VERSION;

/// Below this length a system call costs more than a frame, and only a few such repay the round trip that they save.
const SHORT_PUT: usize = 16 << 10;
const MOST_SHORT_PUTS: u32 = 3;

/// The purpose of a wait for a lock. It reads on as "the window of rank 2".
pub const LOCK: &str = "lock on";

enum Operand {
    Copied(SmallVec<[u8; 32]>),
    Borrowed(Buffer),
}

enum Queued {
    Access {
        operation: Operation,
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
    /// A command without payload, which is confirmed.
    Signal(Command),
}

/// An answer that is due.
struct Due {
    result: Buffer,
    /// The budget that it gives back.
    cost: usize,
    /// How many entries are complete with it.
    entries: u64,
}

/// Entries are numbered from 1 in the order of their calls, so each count below is also the number of the latest such entry.
#[derive(Default)]
pub struct Origin {
    window: u64,
    peer: u32,
    queue: VecDeque<Queued>,
    /// How many bytes of the first entry in the queue have been sent.
    progress: usize,
    due: VecDeque<Due>,
    /// Operations that end once that many entries are complete.
    waiters: Vec<(u64, Request)>,
    called: u64,
    sent: u64,
    complete: u64,
    /// The latest entries that will be answered, that have a result, and that have a borrowed operand.
    answered: u64,
    reading: u64,
    borrowing: u64,
    unanswered_cost: usize,
    unconfirmed_cost: usize,
    /// The layout that the target will hold once the queue is sent.
    layout: (Vec<u8>, usize),
    refusal: Option<Error>,
    /// How many short puts there have been since the latest flush, and in the burst before.
    short_puts: u32,
    short_puts_before: u32,
}

impl Origin {
    pub(super) fn new(window: u64, peer: u32) -> Self {
        Self { window, peer, ..Self::default() }
    }

    pub fn is_congested(&self) -> bool {
        self.queue.len() > LONGEST_QUEUE
    }

    /// Whether all that was called is complete at the target.
    pub fn is_idle(&self) -> bool {
        self.complete == self.called && self.refusal.is_none()
    }

    /// Does a get with a single copy from `address` in the target's process, if the link allows that and it would
    /// overtake nothing.
    pub fn fetch(&self, messages: &mut Messages, address: usize, into: &Buffer, len: usize) -> bool {
        self.is_idle()
            && into.view().slice(0, len).room().is_some_and(|room| messages.mesh.fetch(self.peer, address, room))
    }

    /// The same for a put. Short ones are quicker as frames if there are many between two flushes, or if the target
    /// `answers_soon`.
    ///
    /// # Safety
    /// The `len` bytes at `address` are memory of `part`, in its owner's process.
    pub unsafe fn store(
        &mut self,
        messages: &mut Messages,
        (part, address): (&Part, usize),
        from: &Buffer,
        len: usize,
        answers_soon: bool,
    ) -> bool {
        let is_short = len < SHORT_PUT;
        self.short_puts = self.short_puts.saturating_add(is_short.into());
        let pays = !is_short || (!answers_soon && self.short_puts.max(self.short_puts_before) <= MOST_SHORT_PUTS);
        let Some(first) = from.contiguous().filter(|_| pays && self.is_idle() && part.is_exposed()) else {
            return false;
        };
        let first = first.expose_provenance();
        // SAFETY: the caller's promise.
        unsafe { messages.mesh.write_to(self.peer, first..first + len, address, || part.is_exposed()) }
    }

    /// Notes a flush, or an unlock.
    pub fn end_burst(&mut self) {
        if self.short_puts > 0 {
            self.short_puts_before = std::mem::take(&mut self.short_puts);
        }
    }

    /// Starts an operation, but for its first `done` bytes. Its frames may wait in user space for others, until the engine's next pass.
    pub fn access(
        &mut self,
        messages: &mut Messages,
        operation: Operation,
        region: Region,
        done: usize,
        operand: &Buffer,
        result: &Buffer,
    ) -> Result<()> {
        // A long row gets a layout too, so that the target knows at the first step how far it will reach.
        let layout = region.layout.or_else(|| (region.len > STEP).then(|| (Basic::Byte.datatype(), region.len)));
        if let Some((datatype, count)) = layout {
            let mut encoded = Vec::new();
            datatype.encode(&mut encoded);
            if encoded.len() > LONGEST_LAYOUT {
                let text = format!("the target's datatype takes more than {LONGEST_LAYOUT} bytes to describe");
                return Err(Error::new(ErrorKind::InvalidArgument, text));
            }
            if (&encoded, count) != (&self.layout.0, self.layout.1) {
                self.layout = (encoded.clone(), count);
                self.add(Queued::Layout { encoded, count });
            }
        }
        let (operand_len, result_len) = operation.lengths(region.len);
        let operand = if operand_len <= COPIED {
            let mut bytes = SmallVec::from_elem(0, operand_len);
            operand.view().read(0, &mut bytes);
            Operand::Copied(bytes)
        } else {
            self.borrowing = self.called + 1;
            Operand::Borrowed(operand.clone())
        };
        let (offset, len) = (region.offset, region.len);
        self.add(Queued::Access {
            operation,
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
        self.send_queued(messages);
        Ok(())
    }

    #[inline]
    fn add(&mut self, entry: Queued) {
        self.called += 1;
        self.queue.push_back(entry);
    }

    fn signal(&mut self, messages: &mut Messages, command: Command) {
        self.add(Queued::Signal(command));
        self.answered = self.called;
        self.send_queued(messages);
    }

    /// An operation that ends once all called so far are complete at the target.
    pub fn flush(&mut self, messages: &mut Messages) -> Result<Request> {
        self.end_burst();
        if self.answered < self.called {
            self.signal(messages, Command::Flush);
        }
        self.once_complete(messages, self.called)
    }

    /// An operation that ends once all called so far have let go of their buffers.
    pub fn flush_locally(&mut self, messages: &mut Messages) -> Result<Request> {
        if self.sent < self.borrowing { self.flush(messages) } else { self.once_complete(messages, self.reading) }
    }

    /// Releases the target's lock after all operations so far, and flushes them.
    pub fn unlock(&mut self, messages: &mut Messages, mode: LockMode) -> Result<Request> {
        if self.complete == self.called {
            self.tell(messages, Command::Unlock(mode));
        } else {
            self.signal(messages, Command::Unlock(mode));
        }
        self.flush(messages)
    }

    /// An operation that ends once the target's lock is taken.
    pub fn lock(&mut self, messages: &mut Messages, mode: LockMode) -> Request {
        let request = self.await_reply(messages, LOCK);
        self.tell(messages, Command::Lock { mode, token: request.0 });
        request
    }

    pub fn tell_released(&self, messages: &mut Messages) {
        self.tell(messages, Command::Released);
    }

    /// Sends a command at once, ahead of the queue.
    fn tell(&self, messages: &mut Messages, command: Command) {
        messages.send_frame(self.peer, Frame::Command { command, confirm: false }.encode(self.window, 0), &[]);
    }

    fn await_reply(&self, messages: &mut Messages, purpose: &'static str) -> Request {
        messages
            .begin(Key { context: self.window, peer: self.peer, tag: 0 }, Owner::Caller, || Transfer::Reply(purpose))
    }

    fn once_complete(&mut self, messages: &mut Messages, entries: u64) -> Result<Request> {
        if self.complete >= entries {
            return self.refusal.take().map_or(Ok(Request::COMPLETE), Err);
        }
        let request = self.await_reply(messages, "access to");
        self.waiters.push((entries, request));
        Ok(request)
    }

    /// Sends from the queue as far as the budget goes.
    fn send_queued(&mut self, messages: &mut Messages) {
        let budget = messages.bytes_in_flight_for(self.peer).clamp(SMALLEST_BUDGET, LARGEST_BUDGET);
        while let Some(entry) = self.queue.front().filter(|_| self.unanswered_cost < budget) {
            let done = self.progress;
            let (command, payload, result, last) = match entry {
                Queued::Signal(command) => (*command, View::of(&[]), Buffer::EMPTY, true),
                Queued::Layout { encoded, count } => {
                    self.progress = encoded.len().min(done + STEP);
                    let last = self.progress == encoded.len();
                    let piece = View::of(&encoded[done..self.progress]);
                    (Command::Layout { count: last.then_some(*count) }, piece, Buffer::EMPTY, last)
                }
                &Queued::Access { operation, offset, laid_out, first, len: total, ref operand, ref result } => {
                    let done = done.max(first);
                    let (from, into, len) = operation.step(done, total);
                    self.progress = done + len;
                    let operand = match operand {
                        Operand::Copied(bytes) => View::of(bytes),
                        Operand::Borrowed(buffer) => buffer.view(),
                    };
                    let command = Command::Access { operation, offset, start: laid_out.then_some(done), len };
                    let last = self.progress == total;
                    (command, operand.slice(from.start, from.len()), result.slice(into.start, into.len()), last)
                }
            };
            let cost = FRAME_COST + payload.len() + result.len();
            self.unanswered_cost += cost;
            self.unconfirmed_cost += cost;
            self.sent += u64::from(last);
            let confirm = matches!(entry, Queued::Signal(_))
                || !result.is_empty()
                || self.unconfirmed_cost >= budget / CONFIRMATIONS;
            if confirm {
                self.due.push_back(Due {
                    result,
                    cost: std::mem::take(&mut self.unconfirmed_cost),
                    entries: self.sent,
                });
            }
            let header = Frame::Command { command, confirm }.encode(self.window, payload.len());
            messages.send_view(self.peer, header, payload, true);
            if last {
                self.progress = 0;
                self.queue.pop_front();
            }
        }
    }

    pub(super) fn take_answer(
        &mut self,
        messages: &mut Messages,
        refusal: Option<Refusal>,
        result: &[u8],
    ) -> Result<(), Violation> {
        let fits = |due: &mut Due| result.len() == due.result.len() || (refusal.is_some() && result.is_empty());
        if !self.due.front_mut().is_some_and(fits) {
            return Err("an answer from a window that nobody asked for");
        }
        if let Some(due) = self.due.pop_front() {
            due.result.view().write(0, result);
            self.unanswered_cost -= due.cost;
            self.complete = due.entries;
        }
        if let Some(refusal) = refusal {
            self.refusal.get_or_insert_with(|| explain(refusal, self.peer));
        }
        // Another thread's call may have been the one refused, so all that wait now hear of it.
        let mut told = false;
        self.waiters.retain(|&(entries, request)| {
            let ends = entries <= self.complete;
            if ends {
                messages.finish(request, self.refusal.clone());
                told = true;
            }
            !ends
        });
        self.refusal.take_if(|_| told);
        self.send_queued(messages);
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
