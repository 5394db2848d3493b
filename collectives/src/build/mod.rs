//! What algorithms write their steps with.
//!
//! An algorithm lists one chunk's actions as a sequential program and never sets `after`: [`order`] derives it from
//! the spans. It keeps one rule, so that sends need no buffering: among the messages that must be under way together,
//! no receive writes what another of them reads or writes.

mod order;
mod team;

pub(crate) use team::{Blocks, Goal, Task, Team};

use crate::choice::Choice;
use crate::choice::cost::Problem;
use crate::{Action, Algorithm, Fetch, Kind, Place, Plan, Shape, Slot, Span};

/// An action, and where it stands in the pipeline.
struct Entry {
    chunk: usize,
    round: usize,
    action: Action,
}

/// Lengths of the two kinds of working memory.
#[derive(Clone, Copy, Default)]
pub(crate) struct Memory {
    scratch: usize,
    wide: usize,
}

/// A message to be reduced on arrival.
#[derive(Clone, Copy)]
pub(crate) struct Incoming {
    pub from: u32,
    pub wide: bool,
    pub left: bool,
}

pub(crate) struct Builder<'a> {
    pub problem: Problem<'a>,
    averages: bool,
    barrier: bool,
    entries: Vec<Entry>,
    chunks: usize,
    round: usize,
    used: Memory,
    most: Memory,
    /// Whether it writes [`Plan::through_slots`].
    through_slots: bool,
    /// The slot that stands for the messages of the present stage, and the slots that have been filled.
    slot: Option<Slot>,
    posted: [bool; 2],
}

impl<'a> Builder<'a> {
    /// What a barrier sends: a barrier is an allreduce of this.
    pub const NOTHING: Span = Span { place: Place::Scratch, start: 0, len: 0 };

    pub fn new(shape: &Shape, problem: Problem<'a>, through_slots: bool) -> Self {
        Builder {
            problem,
            averages: shape.averages,
            barrier: shape.kind == Kind::Barrier,
            entries: Vec::new(),
            chunks: 0,
            round: 0,
            used: Memory::default(),
            most: Memory::default(),
            through_slots,
            slot: None,
            posted: [false; 2],
        }
    }

    /// Writes the steps of the algorithm that was chosen for a call, or for one stage of it.
    pub fn run(&mut self, kind: Kind, Choice { row, problem, .. }: Choice<'a>, team: Team, task: Task) {
        let outer = (self.problem, self.slot);
        let Problem { link, groups, has_slots, .. } = problem;
        self.problem = Problem { link, groups, has_slots, ..self.problem };
        // Each stage of a hierarchical plan decides for itself.
        let posts = self.through_slots && problem.uses_slots() && row.algorithm != Algorithm::Hierarchical;
        self.slot = posts.then_some(if kind == Kind::Broadcast { Slot::Down } else { Slot::Up });
        (row.build)(self, team, task);
        (self.problem, self.slot) = outer;
    }

    /// Whether sends become a post, and receives fetches. All sends of one stage must then have the same data.
    pub fn posts(&self) -> bool {
        self.slot.is_some()
    }

    /// Lies between a flow to a root and the flow back.
    pub fn turn_back(&mut self) {
        self.slot = self.slot.and(Some(Slot::Down));
        self.next_round();
    }

    pub fn start_chunk(&mut self) {
        self.chunks += 1;
        self.round = 0;
        self.used = Memory::default();
    }

    /// Marks a point where another chunk's steps may be slipped in. Every rank must mark the same points.
    pub fn next_round(&mut self) {
        self.round += 1;
    }

    /// Drops the marks of `steps`, which a part of the ranks takes.
    pub fn within_round(&mut self, steps: impl FnOnce(&mut Self)) {
        let (first, round) = (self.entries.len(), self.round);
        steps(self);
        self.entries[first..].iter_mut().for_each(|entry| entry.round = round);
        self.round = round;
    }

    /// Working memory until the end of the chunk.
    pub fn temporary(&mut self, len: usize, wide: bool) -> Span {
        if len == 0 {
            return Self::NOTHING;
        }
        let (place, used, most) = match wide {
            true => (Place::Wide, &mut self.used.wide, &mut self.most.wide),
            false => (Place::Scratch, &mut self.used.scratch, &mut self.most.scratch),
        };
        *used += len;
        *most = (*most).max(*used);
        Span { place, start: *used - len, len }
    }

    pub fn memory_in_use(&self) -> Memory {
        self.used
    }

    /// Gives back the working memory taken since `kept` was in use.
    pub fn release_memory(&mut self, kept: Memory) {
        self.used = kept;
    }

    /// Working memory for a result that will be reduced further.
    pub fn partial(&mut self, len: usize) -> Span {
        self.temporary(len, self.problem.widens)
    }

    /// Where the last reduction on the way to `goal` writes. Follow it with [`Self::deliver`].
    pub fn result_span(&mut self, goal: Goal) -> Span {
        let divides_wide = goal.last && self.averages && self.problem.widens;
        if divides_wide { self.partial(goal.span.len) } else { goal.span }
    }

    /// Like [`Self::result_span`], for a receive that runs while `sent` is being sent.
    pub fn result_span_while_sending(&mut self, goal: Goal, sent: Span) -> Span {
        if goal.span == sent { self.partial(sent.len) } else { self.result_span(goal) }
    }

    /// Where the reductions before the last one write: in the goal itself, if that rounds nothing.
    pub fn accumulator(&mut self, goal: Goal) -> Span {
        if self.problem.widens && !goal.span.is_wide() { self.partial(goal.span.len) } else { goal.span }
    }

    /// Brings a complete reduction to its goal. `value` itself is changed only if it is wide.
    pub fn deliver(&mut self, value: Span, goal: Goal) {
        let divides = goal.last && self.averages && self.problem.ranks > 1 && value.len > 0;
        if divides && value.is_wide() {
            self.push(Action::Average { span: value });
        }
        self.copy(value, goal.span);
        if divides && !value.is_wide() {
            self.push(Action::Average { span: goal.span });
        }
    }

    pub fn send(&mut self, to: u32, from: Span) {
        match self.slot {
            None => self.push(Action::Send { to, from }),
            Some(slot) if std::mem::replace(&mut self.posted[slot as usize], true) => {}
            Some(slot) => self.push(Action::Post { slot, from }),
        }
    }

    pub fn recv(&mut self, from: u32, into: Span) {
        self.recv_part(from, 0, into);
    }

    /// Takes the elements from `start` on. Only a post can be received in parts.
    pub fn recv_part(&mut self, from: u32, start: usize, into: Span) {
        self.push(Action::Recv { from, into, fetch: self.slot.map(|slot| Fetch { slot, start }) });
    }

    pub fn recv_reduce(&mut self, incoming: Incoming, with: Span, into: Span) {
        let Incoming { from, wide: incoming_wide, left: incoming_left } = incoming;
        let fetch = self.slot.map(|slot| Fetch { slot, start: 0 });
        match into.len {
            0 => self.recv(from, Self::NOTHING),
            _ => self.push(Action::RecvReduce { from, with, into, incoming_wide, incoming_left, fetch }),
        }
    }

    pub fn reduce(&mut self, left: Span, right: Span, into: Span) {
        if into.len > 0 {
            self.push(Action::Reduce { left, right, into });
        }
    }

    pub fn copy(&mut self, from: Span, into: Span) {
        if from != into && into.len > 0 {
            self.push(Action::Copy { from, into });
        }
    }

    fn push(&mut self, action: Action) {
        self.entries.push(Entry { chunk: self.chunks - 1, round: self.round, action });
    }

    /// Interleaves the chunks and works out what each step waits for.
    pub fn finish(self, algorithm: Algorithm) -> Plan {
        let in_flight = self.problem.link.chunks_in_flight.min(self.chunks);
        let timed = order::interleave(self.entries, self.round + 1, in_flight, self.most);
        let steps = order::with_waits(timed, self.barrier);
        let (scratch, wide) = (self.most.scratch * in_flight, self.most.wide * in_flight);
        Plan { steps, scratch, wide, algorithm, through_slots: None }
    }
}
