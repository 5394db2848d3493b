//! Runs programs: blocking, nonblocking, persistent and grouped collectives all pass through here.

use std::collections::VecDeque;
use std::sync::Arc;

use ringmesh_collectives::Algorithm;

use super::program::{Act, Part, Program};
use super::signature::Signature;
use crate::engine::data::{self, Fold, Landing, Scratch, View};
use crate::engine::message::{AT_ONCE, Envelope, Hints, Key, Manner};
use crate::engine::operation::{Body, Inbound, Owner};
use crate::engine::state::State;
use crate::engine::{Buffer, Reducer, Request, Result, Status};

/// What the thread that advances a run does next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// It may start more before it waits, so short messages can coalesce.
    Later,
    /// It waits for this run.
    Now,
    /// It waits for this run, and may spin.
    Linger,
}

/// One collective in progress. Ended ones are reused, so that a warm call allocates nothing.
#[derive(Default)]
struct Run {
    program: Arc<Program>,
    buffers: Vec<Buffer>,
    scratch: Scratch,
    reducer: Option<Reducer>,
    signature: Signature,
    /// Each message has the signature of its own buffer.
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
    fn view(&self, part: Part) -> View<'_> {
        self.buffers[part.buffer as usize].view().slice(part.start, part.len)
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
        let Act::Receive { into, folding: Some(folding), .. } = self.act(step) else { return None };
        let wide = [into.wide, folding.with.wide, folding.incoming_wide];
        Some(Fold {
            reducer: self.reducer.as_ref()?,
            with: self.view(folding.with),
            wide,
            incoming_left: folding.incoming_left,
        })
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
                fold.apply(self.view(*into), 0, &bytes);
            }
            self.end_step(step);
        }
    }

    /// Does a step that needs no peer.
    fn compute(&self, step: u32) {
        match (*self.act(step), &self.reducer) {
            (Act::Copy { from, into }, Some(Reducer::Builtin(kernel))) if from.wide != into.wide => {
                let (narrow, wide) = if into.wide { (from, into) } else { (into, from) };
                data::convert(kernel, self.view(narrow), self.view(wide), into.wide);
            }
            (Act::Copy { from, into }, _) => self.view(into).copy_from(self.view(from)),
            (Act::Reduce { left, right, into }, Some(reducer)) => {
                let count = into.len / if into.wide { data::WIDE } else { reducer.element_size() };
                let operands = [into, left, right];
                reducer.combine(operands.map(|part| self.view(part)), count, operands.map(|part| part.wide));
            }
            (Act::Average { data }, Some(Reducer::Builtin(kernel))) => {
                data::average(kernel, self.view(data), data.wide, self.ranks)
            }
            _ => unreachable!("a plan reduces only when its shape does"),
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

    /// Sets up a run and returns its slot.
    #[inline(always)]
    pub(super) fn load(
        &mut self,
        program: &Arc<Program>,
        buffers: impl IntoIterator<Item = Buffer>,
        reducer: Option<&Reducer>,
        signature: Signature,
        per_pair: bool,
    ) -> Result<u32> {
        let slot = self.idle.pop().unwrap_or_else(|| {
            self.runs.push(Run { in_flight: VecDeque::with_capacity(32), ..Run::default() });
            self.runs.len() as u32 - 1
        });
        let run = &mut self.runs[slot as usize];
        if !Arc::ptr_eq(&run.program, program) {
            run.program = program.clone();
        }
        run.buffers.extend(buffers);
        if program.scratch != [0; 2] {
            match run.scratch.lend(program.scratch) {
                Ok(buffers) => run.buffers.extend(buffers),
                Err(error) => {
                    self.unload(slot);
                    return Err(error);
                }
            }
        }
        (run.reducer, run.signature, run.per_pair, run.next) = (reducer.cloned(), signature, per_pair, 0);
        run.first_name = self.names;
        self.names += program.instructions.len() as u64;
        Ok(slot)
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
    /// Takes a loaded run as far as it goes. `id` is its communicator's.
    #[inline]
    pub(super) fn launch(&mut self, slot: u32, id: u64, tag: u32, ranks: usize, urgency: Urgency) -> Request {
        let run = &mut self.executor.runs[slot as usize];
        (run.context, run.tag, run.ranks) = (id | 1, tag, ranks);
        if self.advance(slot, urgency) {
            self.executor.unload(slot);
            return Request::COMPLETE;
        }
        let request = self.begin(Key { context: id | 1, peer: self.rank, tag }, Owner::Caller, Body::Collective(slot));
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
            let ended = self.advance(slot, Urgency::Later);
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

    /// Starts every step that may start; true if the run has ended.
    fn advance(&mut self, slot: u32, urgency: Urgency) -> bool {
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
                    let hints = Hints { shared_as, busy: run.program.is_two_way };
                    let manner = Manner {
                        offer_from: self.limits.eager_in_collective,
                        nonblocking: urgency == Urgency::Later,
                        hints,
                        owner,
                    };
                    let from = run.buffer(from);
                    if self.send(envelope, &from, manner) != Request::COMPLETE {
                        self.executor.runs[slot as usize].in_flight.push_back(step);
                    }
                }
                Act::Receive { from, into, len, may_linger, .. } => {
                    let key = run.key(from);
                    if len > AT_ONCE
                        || run.is_custom()
                        || !self.receive_step_at_once(slot, step, key, urgency == Urgency::Linger && may_linger)
                    {
                        let run = &mut self.executor.runs[slot as usize];
                        run.in_flight.push_back(step);
                        let inbound = Inbound::new(run.buffer(into), 0, None);
                        self.receive(key, inbound, owner);
                    }
                }
                _ => run.compute(step),
            }
        }
    }

    #[inline(always)]
    fn receive_step_at_once(&mut self, slot: u32, step: u32, key: Key, linger: bool) -> bool {
        let Some(header) = self.ready_at_once(key, linger) else { return false };
        let run = &self.executor.runs[slot as usize];
        let &Act::Receive { into, len, .. } = run.act(step) else { return false };
        if header.payload_len() != len || run.signature_of(into).0 != header.arguments {
            return false;
        }
        let mut landing =
            Landing { into: run.view(into), fold: run.fold(step), received: &mut 0, held: &mut Vec::new() };
        let whole = self.mesh.read(key.peer, len, &mut landing);
        self.took_at_once(key.peer, &header, whole);
        whole
    }

    /// Whether a message of `len` bytes from `from` is what a step expects. If not, the communicator fails.
    #[inline]
    pub fn check_step(&mut self, slot: u32, step: u32, from: u32, theirs: Signature, len: usize) -> bool {
        let run = &self.executor.runs[slot as usize];
        let &Act::Receive { into, len: expected, .. } = run.act(step) else { return false };
        let (key, ours) = (run.key(from), run.signature_of(into));
        let agrees = ours.agrees_with(theirs) && len == expected;
        if !agrees {
            self.mismatch(key, ours, theirs);
        }
        agrees
    }
}
