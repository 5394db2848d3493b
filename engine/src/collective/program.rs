//! A plan made ready to run, with offsets in bytes.

use std::sync::Arc;

use ringmesh_collectives::{Action, Algorithm, Fetch, Place, Plan, Slot, Span};

use super::checked::Exchange;
use crate::Buffer;
use crate::data::{View, WIDE};

/// Bytes of one of a run's buffers. The offsets are multiplied by the run's scale.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Part {
    pub buffer: u32,
    pub wide: bool,
    pub start: usize,
    pub len: usize,
}

impl Part {
    #[inline(always)]
    pub fn view_of(self, buffer: &Buffer, scale: usize) -> View<'_> {
        buffer.view().slice(self.start * scale, self.len * scale)
    }
}

/// How a receive reduces its message.
#[derive(Clone, Copy)]
pub(super) struct Folding {
    pub with: Part,
    pub incoming_wide: bool,
    pub incoming_left: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Act {
    /// `same_as` is the first of several steps in a row that send these bytes.
    Send {
        to: u32,
        from: Part,
        same_as: Option<u32>,
    },
    Post {
        slot: Slot,
        from: Part,
    },
    /// `len` bytes will come. `may_spin` says that waiting for them holds up no send. A `fetch` starts at a byte.
    Receive {
        from: u32,
        into: Part,
        len: usize,
        folding: Option<Folding>,
        may_spin: bool,
        fetch: Option<Fetch>,
    },
    Reduce {
        left: Part,
        right: Part,
        into: Part,
    },
    Copy {
        from: Part,
        into: Part,
    },
    Average {
        data: Part,
    },
}

pub(super) struct Instruction {
    pub act: Act,
    /// It starts once all instructions before this index have ended.
    pub after: u32,
}

#[derive(Default)]
pub(super) struct Program {
    pub instructions: Vec<Instruction>,
    /// The bytes that its third and fourth buffer need.
    pub scratch: [usize; 2],
    /// `None` for an exchange.
    pub algorithm: Option<Algorithm>,
    /// Whether it both sends and receives.
    pub is_two_way: bool,
    /// What runs instead once the communicator has slots. It has the same `scratch`.
    pub through_slots: Option<Arc<Program>>,
}

impl Program {
    /// The buffers are input, output, scratch and accumulators.
    pub fn compile(plan: &Plan, element_size: usize) -> Self {
        let plans = || [Some(plan), plan.through_slots.as_deref()].into_iter().flatten();
        let most = |length: fn(&Plan) -> usize| plans().map(length).max().unwrap_or(0);
        let scratch = [most(|plan| plan.scratch) * element_size, most(|plan| plan.wide) * WIDE];
        let compile = |plan: &Plan| Self { scratch, ..Self::of_steps(plan, element_size) };
        Self { through_slots: plan.through_slots.as_deref().map(compile).map(Arc::new), ..compile(plan) }
    }

    fn of_steps(plan: &Plan, element_size: usize) -> Self {
        let size = |wide| if wide { WIDE } else { element_size };
        let part = |Span { place, start, len }| {
            let (buffer, wide) = match place {
                Place::Input => (0, false),
                Place::Output => (1, false),
                Place::Scratch => (2, false),
                Place::Wide => (3, true),
            };
            // An empty span may name a buffer that this rank does not have.
            let (buffer, start) = if len == 0 { (0, 0) } else { (buffer, start) };
            Part { buffer, wide, start: start * size(wide), len: len * size(wide) }
        };
        let receive = |from, into, len, folding, fetch: Option<Fetch>| {
            let fetch = fetch.map(|fetch| Fetch { start: fetch.start * element_size, ..fetch });
            Act::Receive { from, into, len, folding, may_spin: false, fetch }
        };
        let instructions = plan.steps.iter().map(|step| {
            let act = match step.action {
                Action::Send { to, from } => Act::Send { to, from: part(from), same_as: None },
                Action::Post { slot, from } => Act::Post { slot, from: part(from) },
                Action::Recv { from, into, fetch } => receive(from, part(into), part(into).len, None, fetch),
                Action::RecvReduce { from, with, into, incoming_wide, incoming_left, fetch } => {
                    let folding = Folding { with: part(with), incoming_wide, incoming_left };
                    receive(from, part(into), into.len * size(incoming_wide), Some(folding), fetch)
                }
                Action::Reduce { left, right, into } => {
                    Act::Reduce { left: part(left), right: part(right), into: part(into) }
                }
                Action::Copy { from, into } => Act::Copy { from: part(from), into: part(into) },
                Action::Average { span } => Act::Average { data: part(span) },
            };
            Instruction { act, after: step.after }
        });
        let mut program =
            Self { instructions: instructions.collect(), algorithm: Some(plan.algorithm), ..Self::default() };
        program.annotate();
        program
    }

    /// Whether that step is a receive, and nothing in scratch memory is needed from the steps before it.
    #[inline]
    pub fn can_pause_before(&self, step: usize) -> bool {
        let sends = |earlier: &Instruction| matches!(earlier.act, Act::Send { .. } | Act::Post { .. });
        let only_sends = || self.instructions[..step].iter().all(sends);
        matches!(self.instructions[step].act, Act::Receive { .. }) && (self.scratch == [0; 2] || only_sends())
    }

    /// Whether all other `ranks` send to this one at once, and wait for it.
    #[inline]
    pub fn hears_from_all(&self, ranks: usize) -> bool {
        let is_flat = matches!(self.algorithm, None | Some(Algorithm::Direct | Algorithm::Star));
        is_flat && self.is_two_way && self.instructions.len() >= ranks
    }

    fn annotate(&mut self) {
        for index in 1..self.instructions.len() {
            if let [earlier, later] = &mut self.instructions[index - 1..=index]
                && let Act::Send { from: first, same_as: first_same, .. } = &mut earlier.act
                && let Act::Send { from, same_as, .. } = &mut later.act
                && first == from
            {
                *same_as = Some(*first_same.get_or_insert(index as u32 - 1));
            }
        }
        let (mut holds_up_nothing, mut sends, mut receives) = (true, false, false);
        for (index, instruction) in self.instructions.iter_mut().enumerate().rev() {
            match &mut instruction.act {
                Act::Receive { may_spin, fetch, .. } => {
                    (*may_spin, receives) = (holds_up_nothing || fetch.is_some(), true);
                }
                Act::Send { .. } | Act::Post { .. } => (holds_up_nothing, sends) = (false, true),
                _ => {}
            }
            holds_up_nothing |= instruction.after as usize >= index;
        }
        self.is_two_way = sends && receives;
    }

    /// Becomes the program of an exchange.
    pub fn load_exchange(&mut self, exchange: Exchange, reduces: bool, rank: u32) {
        let (instructions, mut ways) = (&mut self.instructions, [false; 2]);
        instructions.clear();
        exchange.each_step(reduces, rank, |mut act| {
            let (step, sent) = (instructions.len() as u32, |part: &Part| &exchange.sends[part.buffer as usize].1);
            if let Act::Send { from, same_as, .. } = &mut act
                && let Some(Instruction { act: Act::Send { from: first, same_as: first_same, .. }, .. }) =
                    instructions.last_mut()
                && sent(first).is(sent(from))
            {
                *same_as = Some(*first_same.get_or_insert(step - 1));
            }
            ways = [ways[0] || matches!(act, Act::Send { .. }), ways[1] || matches!(act, Act::Receive { .. })];
            let folds = matches!(act, Act::Reduce { .. } | Act::Receive { folding: Some(_), .. });
            instructions.push(Instruction { act, after: if folds { step } else { 0 } });
            true
        });
        self.is_two_way = ways == [true; 2];
    }
}

impl Exchange<'_> {
    /// Gives `take` the steps in order, until it returns false. True if it never did.
    #[inline(always)]
    pub fn each_step(self, reduces: bool, rank: u32, mut take: impl FnMut(Act) -> bool) -> bool {
        let whole =
            |index: usize, buffer: &Buffer| Part { buffer: index as u32, wide: false, start: 0, len: buffer.len() };
        // Each rank starts with its higher neighbours, so that not all send to rank 0 first.
        for higher in [true, false] {
            for (index, &(to, ref buffer)) in self.sends.iter().enumerate() {
                if to != rank
                    && (to > rank) == higher
                    && !take(Act::Send { to, from: whole(index, buffer), same_as: None })
                {
                    return false;
                }
            }
        }
        let mut to_self = self.sends.iter().enumerate().filter(|(_, send)| send.0 == rank);
        // Its own blocks are copied while the others are on their way. A reduction keeps the order of the list.
        for early in [true, false] {
            for (number, &(from, ref buffer)) in self.receives.iter().enumerate() {
                if early != (from == rank && !reduces) {
                    continue;
                }
                let (into, folds) = (whole(self.sends.len() + number, buffer), reduces && number > 0);
                let goes_on = if from == rank {
                    let own = to_self.next().map_or(Part { len: 0, ..into }, |(index, send)| whole(index, &send.1));
                    take(match folds {
                        true => Act::Reduce { left: into, right: own, into },
                        false => Act::Copy { from: own, into: Part { len: own.len, ..into } },
                    })
                } else {
                    let folding = folds.then_some(Folding { with: into, incoming_wide: false, incoming_left: false });
                    take(Act::Receive { from, into, len: into.len, folding, may_spin: true, fetch: None })
                };
                if !goes_on {
                    return false;
                }
            }
        }
        true
    }
}
