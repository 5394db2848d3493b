//! A plan made ready to run: offsets in bytes, peers as world ranks.

use std::collections::VecDeque;
use std::sync::Arc;

use ringmesh_bootstrap::Card;
use ringmesh_collectives::{Action, Algorithm, Place, Plan, Span, Topology};
use ringmesh_transport::AT_ONCE;
use rustc_hash::FxHashMap;

use crate::data::WIDE;
use crate::{Buffer, Error, ErrorKind, Result};

/// How many programs a communicator keeps. An application repeats a few shapes.
const KEPT: usize = 32;

/// Bytes of one of a run's buffers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Part {
    pub buffer: u32,
    pub wide: bool,
    pub start: usize,
    pub len: usize,
}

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
    /// `len` bytes will come. `may_linger` says that waiting for them holds up no send.
    Receive {
        from: u32,
        into: Part,
        len: usize,
        folding: Option<Folding>,
        may_linger: bool,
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
    /// Whether all its messages are short.
    pub is_brief: bool,
    /// The senders of its first messages, up to the next that it sends.
    pub first_senders: Vec<u32>,
}

impl Program {
    /// The buffers are input, output, scratch and accumulators.
    pub fn compile(plan: &Plan, element_size: usize, world_ranks: &[u32]) -> Self {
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
        let receive = |from: u32, into, len, folding| Act::Receive {
            from: world_ranks[from as usize],
            into,
            len,
            folding,
            may_linger: false,
        };
        let instructions = plan.steps.iter().map(|step| {
            let act = match step.action {
                Action::Send { to, from } => {
                    Act::Send { to: world_ranks[to as usize], from: part(from), same_as: None }
                }
                Action::Recv { from, into } => receive(from, part(into), part(into).len, None),
                Action::RecvReduce { from, with, into, incoming_wide, incoming_left } => {
                    let folding = Folding { with: part(with), incoming_wide, incoming_left };
                    receive(from, part(into), into.len * size(incoming_wide), Some(folding))
                }
                Action::Reduce { left, right, into } => {
                    Act::Reduce { left: part(left), right: part(right), into: part(into) }
                }
                Action::Copy { from, into } => Act::Copy { from: part(from), into: part(into) },
                Action::Average { span } => Act::Average { data: part(span) },
            };
            Instruction { act, after: step.after }
        });
        let scratch = [plan.scratch * element_size, plan.wide * WIDE];
        Self { algorithm: Some(plan.algorithm), ..Self::annotated(instructions.collect(), scratch) }
    }

    /// The program of an exchange, whose buffers are those of `sends` and then those of `receives`.
    pub fn exchange(
        sends: &[(u32, Buffer)],
        receives: &[(u32, Buffer)],
        reduces: bool,
        rank: u32,
        world_ranks: &[u32],
    ) -> Result<Self> {
        let whole =
            |index: usize, buffer: &Buffer| Part { buffer: index as u32, wide: false, start: 0, len: buffer.len() };
        let (mut instructions, mut to_self) = (Vec::new(), VecDeque::new());
        let mut order: Vec<usize> = (0..sends.len()).collect();
        // Each rank starts with its next neighbour, so that not all send to rank 0 first. The sort is stable.
        order.sort_by_key(|&index| sends[index].0.wrapping_sub(rank));
        for index in order {
            let (to, from) = (sends[index].0, whole(index, &sends[index].1));
            if to == rank {
                to_self.push_back(from);
            } else {
                instructions.push(Instruction {
                    act: Act::Send { to: world_ranks[to as usize], from, same_as: None },
                    after: 0,
                });
            }
        }
        for (number, (from, buffer)) in receives.iter().enumerate() {
            let (into, folds) = (whole(sends.len() + number, buffer), reduces && number > 0);
            let act = if *from == rank {
                let own = to_self.pop_front().unwrap_or(Part { len: 0, ..into });
                if own.len != into.len {
                    let text = format!("this rank sends itself {} bytes but expects {}", own.len, into.len);
                    return Err(Error::new(ErrorKind::Mismatch, text));
                }
                if folds { Act::Reduce { left: into, right: own, into } } else { Act::Copy { from: own, into } }
            } else {
                let folding = folds.then_some(Folding { with: into, incoming_wide: false, incoming_left: false });
                Act::Receive { from: world_ranks[*from as usize], into, len: into.len, folding, may_linger: false }
            };
            instructions.push(Instruction { act, after: if folds { instructions.len() as u32 } else { 0 } });
        }
        Ok(Self::annotated(instructions, [0; 2]))
    }

    fn annotated(mut instructions: Vec<Instruction>, scratch: [usize; 2]) -> Self {
        for index in 1..instructions.len() {
            if let [earlier, later] = &mut instructions[index - 1..=index]
                && let Act::Send { from: first, same_as: first_same, .. } = &mut earlier.act
                && let Act::Send { from, same_as, .. } = &mut later.act
                && first == from
            {
                *same_as = Some(*first_same.get_or_insert(index as u32 - 1));
            }
        }
        let mut holds_up_nothing = true;
        for (index, instruction) in instructions.iter_mut().enumerate().rev() {
            match &mut instruction.act {
                Act::Receive { may_linger, .. } => *may_linger = holds_up_nothing,
                Act::Send { .. } => holds_up_nothing = false,
                _ => {}
            }
            holds_up_nothing |= instruction.after as usize >= index;
        }
        let has = |kind: fn(&Act) -> bool| instructions.iter().any(|instruction| kind(&instruction.act));
        let is_two_way = has(|act| matches!(act, Act::Send { .. })) && has(|act| matches!(act, Act::Receive { .. }));
        let is_brief = !has(
            |act| matches!(act, Act::Send { from: Part { len, .. }, .. } | Act::Receive { len, .. } if *len > AT_ONCE),
        );
        let first_senders = (instructions.iter().map(|instruction| &instruction.act))
            .skip_while(|act| !matches!(act, Act::Receive { .. }))
            .take_while(|act| !matches!(act, Act::Send { .. }))
            .filter_map(|act| if let Act::Receive { from, .. } = act { Some(*from) } else { None })
            .collect();
        Self { instructions, scratch, algorithm: None, is_two_way, is_brief, first_senders }
    }
}

/// Tells apart all calls that may need different programs, and is quicker to make and compare than a `Shape`.
pub(super) type Fingerprint = [u64; 3];

/// A communicator's topology and its recent programs.
#[derive(Default)]
pub(crate) struct Plans {
    topology: Option<Topology>,
    /// Taken out while a call uses it, which spares a reference count.
    pub(super) latest: Option<(Fingerprint, Arc<Program>)>,
    /// The newest first.
    earlier: VecDeque<(Fingerprint, Arc<Program>)>,
}

impl Plans {
    /// Takes out the program for `wanted`, if there is one. It belongs in `latest` afterwards.
    #[inline(always)]
    pub(super) fn take(&mut self, wanted: Fingerprint) -> Option<Arc<Program>> {
        match self.latest.take() {
            Some((fingerprint, program)) if (0..3).all(|i| fingerprint[i] == wanted[i]) => Some(program),
            latest => self.take_earlier(wanted, latest),
        }
    }

    fn take_earlier(
        &mut self,
        wanted: Fingerprint,
        latest: Option<(Fingerprint, Arc<Program>)>,
    ) -> Option<Arc<Program>> {
        let found =
            self.earlier.iter().position(|known| known.0 == wanted).and_then(|place| self.earlier.remove(place));
        if let Some(latest) = latest {
            self.earlier.truncate(KEPT - 1);
            self.earlier.push_front(latest);
        }
        found.map(|(_, program)| program)
    }

    pub fn latest_algorithm(&self) -> Option<Algorithm> {
        self.latest.as_ref()?.1.algorithm
    }

    pub(super) fn topology(&mut self, world_ranks: &[u32], cards: &[Card]) -> &Topology {
        self.topology.get_or_insert_with(|| topology_of(world_ranks, cards))
    }
}

/// From the cards alone, so that every rank comes to the same plan.
fn topology_of(world_ranks: &[u32], cards: &[Card]) -> Topology {
    let mut population: FxHashMap<u64, u32> = FxHashMap::default();
    cards.iter().for_each(|card| *population.entry(card.host_key).or_default() += 1);
    let (mut first_on_host, mut first_sharing) = (FxHashMap::default(), FxHashMap::default());
    let (mut hosts, mut islands, mut crowding) = (Vec::new(), Vec::new(), 1);
    for (rank, card) in (0..).zip(world_ranks.iter().map(|&world_rank| &cards[world_rank as usize])) {
        hosts.push(*first_on_host.entry(card.host_key).or_insert(rank));
        islands.push(if card.local_socket.is_some() {
            *first_sharing.entry(card.host_key).or_insert(rank)
        } else {
            rank
        });
        crowding = crowding.max(population[&card.host_key].div_ceil(card.cores.max(1)));
    }
    Topology::new(islands, hosts, crowding)
}
