//! Runs programs: blocking, nonblocking, persistent and grouped collectives all pass through here.

use std::collections::VecDeque;
use std::sync::Arc;

use ringmesh_collectives::Algorithm;

use super::operands::Operands;
use super::program::{Act, Part, Program};
use super::signature::{CHECKS, Signature};
use crate::data::{Fold, Scratch, loan_terms};
use crate::message::{Envelope, Hints, Key, Manner};
use crate::operation::{Body, Inbound, Owner};
use crate::state::State;
use crate::{Buffer, Reducer, Request, Result, Status};

/// A call that has been checked.
pub(super) struct Launch<'a> {
    pub program: &'a Arc<Program>,
    pub reducer: Option<&'a Reducer>,
    pub signature: Signature,
    /// Each message has the signature of its own buffer.
    pub per_pair: bool,
    /// The context and tag of its messages. The peer is this rank.
    pub key: Key,
    pub ranks: usize,
}

/// One collective in progress. Ended ones are reused, so that a warm call allocates nothing.
#[derive(Default)]
struct Run {
    program: Arc<Program>,
    buffers: Vec<Buffer>,
    scratch: Scratch,
    reducer: Option<Reducer>,
    signature: Signature,
    per_pair: bool,
    context: u64,
    tag: u32,
    ranks: usize,
    /// Added to a step's index, names the bytes that it sends.
    first_name: u64,
    /// The next step to start.
    next: u32,
    /// The steps that have started and not ended, in order.
    in_flight: VecDeque<u32>,
    /// Messages that wait for a custom reduction, by step.
    staged: Vec<(u32, Vec<u8>)>,
    /// Only made if the run has to wait.
    request: Option<Request>,
    listed_as_ready: bool,
}

impl Run {
    #[inline]
    fn operands(&self) -> Operands<'_, Buffer> {
        Operands { buffers: &self.buffers, reducer: self.reducer.as_ref(), ranks: self.ranks }
    }

    #[inline]
    fn buffer(&self, part: Part) -> Buffer {
        self.buffers[part.buffer as usize].slice(part.start, part.len)
    }

    #[inline]
    fn signature_of(&self, part: Part) -> Signature {
        if self.per_pair {
            self.signature.with_data(&self.buffers[part.buffer as usize], part.len)
        } else {
            self.signature
        }
    }

    #[inline]
    fn key(&self, peer: u32) -> Key {
        Key { context: self.context, peer, tag: self.tag }
    }

    #[inline]
    fn act(&self, step: u32) -> &Act {
        &self.program.instructions[step as usize].act
    }

    #[inline]
    fn fold(&self, step: u32) -> Option<Fold<'_>> {
        self.operands().fold(self.act(step))
    }

    #[inline]
    fn end_step(&mut self, step: u32) {
        if self.in_flight.front() == Some(&step) {
            self.in_flight.pop_front();
        } else if let Ok(place) = self.in_flight.binary_search(&step) {
            self.in_flight.remove(place);
        }
    }

    fn is_custom(&self) -> bool {
        matches!(self.reducer, Some(Reducer::Custom(_)))
    }

    fn reduce_staged(&mut self) {
        while let Some((step, bytes)) = self.staged.pop() {
            if let (Act::Receive { into, .. }, Some(fold)) = (self.act(step), self.fold(step)) {
                fold.apply(self.operands().view(*into), 0, &bytes);
            }
            self.end_step(step);
        }
    }
}

pub(crate) struct Executor {
    pub forced: Option<Algorithm>,
    /// Whether the thread that holds the lock may run a user's function.
    pub on_callers_thread: bool,
    runs: Vec<Run>,
    idle: Vec<u32>,
    /// Runs of which a step has ended.
    ready: Vec<u32>,
    names: u64,
}

impl Executor {
    pub fn new(forced: Option<Algorithm>) -> Self {
        Self {
            forced,
            on_callers_thread: true,
            runs: Vec::new(),
            idle: Vec::with_capacity(8),
            ready: Vec::with_capacity(8),
            names: 1,
        }
    }

    /// The slot that the next run will have.
    #[inline]
    fn next_slot(&mut self) -> u32 {
        if self.idle.is_empty() {
            self.idle.push(self.runs.len() as u32);
            self.runs.push(Run { in_flight: VecDeque::with_capacity(32), ..Run::default() });
        }
        self.idle[self.idle.len() - 1]
    }

    /// The working memory of the next run, which its first steps may already use.
    pub(super) fn scratch(&mut self, program: &Program) -> Result<[Buffer; 2]> {
        let slot = self.next_slot();
        self.runs[slot as usize].scratch.lend(program.scratch)
    }

    /// Ends a run that has no step in flight any more.
    #[inline]
    pub fn unload(&mut self, slot: u32) {
        let run = &mut self.runs[slot as usize];
        run.buffers.clear();
        run.in_flight.clear();
        run.staged.clear();
        run.scratch.trim();
        (run.reducer, run.request) = (None, None);
        if std::mem::take(&mut run.listed_as_ready) {
            self.ready.retain(|&ready| ready != slot);
        }
        self.idle.push(slot);
    }

    #[inline]
    pub fn fold(&self, run: u32, step: u32) -> Option<Fold<'_>> {
        self.runs[run as usize].fold(step)
    }

    /// The length of the whole buffer into which a step receives.
    pub fn footprint(&self, run: u32, step: u32) -> usize {
        let run = &self.runs[run as usize];
        if let Act::Receive { into, .. } = run.act(step) { run.buffers[into.buffer as usize].len() } else { 0 }
    }

    /// `held` is the message of a custom reduction, or empty.
    #[inline]
    pub fn step_ended(&mut self, slot: u32, step: u32, held: Vec<u8>) {
        let run = &mut self.runs[slot as usize];
        if held.is_empty() {
            run.end_step(step);
        } else {
            run.staged.push((step, held));
        }
        if run.request.is_some() && !std::mem::replace(&mut run.listed_as_ready, true) {
            self.ready.push(slot);
        }
    }

    #[inline]
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The arguments of a run, in words.
    pub fn describe(&self, run: u32) -> String {
        self.runs[run as usize].signature.arguments()
    }
}

impl State {
    /// Makes a run that starts at step `first`, and takes it as far as it goes. `waits` says that the caller will next.
    pub(super) fn launch(
        &mut self,
        call: Launch,
        buffers: impl Iterator<Item = Buffer>,
        first: usize,
        waits: bool,
    ) -> Request {
        let Launch { program, reducer, signature, per_pair, key, ranks } = call;
        let slot = self.executor.next_slot();
        self.executor.idle.pop();
        let run = &mut self.executor.runs[slot as usize];
        if !Arc::ptr_eq(&run.program, program) {
            run.program = program.clone();
        }
        run.buffers.extend(buffers);
        (run.reducer, run.signature, run.per_pair, run.next) = (reducer.cloned(), signature, per_pair, first as u32);
        (run.context, run.tag, run.ranks, run.first_name) = (key.context, key.tag, ranks, self.executor.names);
        self.executor.names += program.instructions.len() as u64;
        if self.advance(slot, waits) {
            self.executor.unload(slot);
            return Request::COMPLETE;
        }
        let request = self.begin(key, Owner::Caller, Body::Collective(slot));
        self.executor.runs[slot as usize].request = Some(request);
        request
    }

    /// Goes on with the runs of which a step has ended.
    pub fn advance_ready(&mut self) {
        let mut index = 0;
        while let Some(&slot) = self.executor.ready.get(index) {
            if !self.executor.on_callers_thread && self.executor.runs[slot as usize].is_custom() {
                index += 1;
                continue;
            }
            // It stays marked while it advances, so that its own steps do not list it again.
            let ended = self.advance(slot, true);
            self.executor.ready.remove(index);
            self.changes += 1;
            let run = &mut self.executor.runs[slot as usize];
            run.listed_as_ready = false;
            if let (true, Some(request)) = (ended, run.request) {
                self.executor.unload(slot);
                self.finish(request, Ok(Status::default()));
            }
        }
    }

    /// Starts every step that may start; true if the run has ended. With `waits`, a flush must follow.
    fn advance(&mut self, slot: u32, waits: bool) -> bool {
        loop {
            let run = &mut self.executor.runs[slot as usize];
            if !run.staged.is_empty() {
                run.reduce_staged();
            }
            let step = run.next;
            let Some(instruction) = run.program.instructions.get(step as usize) else {
                return run.in_flight.is_empty();
            };
            if run.in_flight.front().is_some_and(|&oldest| oldest < instruction.after) {
                return false;
            }
            run.next += 1;
            let owner = Owner::Step { run: slot, step };
            match instruction.act {
                Act::Send { to, from, same_as } => {
                    let envelope = Envelope { key: run.key(to), signature: run.signature_of(from) };
                    let shared_as = same_as.map_or(0, |first| run.first_name + u64::from(first));
                    let (footprint, busy) = (run.buffers[from.buffer as usize].len(), run.program.is_two_way);
                    let hints =
                        Hints { shared_as, lendable: loan_terms(from.len, footprint, run.reducer.is_some(), busy) };
                    let from = run.buffer(from);
                    let more = waits || self.in_burst(to);
                    let manner = Manner { offer_from: self.limits.eager_in_collective, more, hints, owner };
                    if self.send(envelope, &from, manner) != Request::COMPLETE {
                        self.executor.runs[slot as usize].in_flight.push_back(step);
                    }
                }
                Act::Receive { from, into, .. } => {
                    run.in_flight.push_back(step);
                    let (key, inbound) = (run.key(from), Inbound::new(run.buffer(into), 0, None));
                    self.receive(key, || inbound, owner);
                }
                ref act => run.operands().compute(act),
            }
        }
    }

    /// Whether a message of `len` bytes from `from` is what a step expects. If not, the communicator fails.
    #[inline]
    pub fn check_step(&mut self, slot: u32, step: u32, from: u32, theirs: Signature, len: usize) -> bool {
        let run = &self.executor.runs[slot as usize];
        let &Act::Receive { into, len: expected, .. } = run.act(step) else { return false };
        let (key, ours) = (run.key(from), run.signature_of(into));
        let agrees = (!CHECKS || ours.agrees_with(theirs)) && len == expected;
        if !agrees {
            self.mismatch(key, ours, theirs);
        }
        agrees
    }
}
