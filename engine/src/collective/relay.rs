//! Exchanges among many ranks, in which short blocks take a logarithmic number of rounds.
//!
//! Only the two ends of a block know its length, so the ranks cannot agree on a plan for the blocks themselves. Instead
//! they run the regular collective of the same pattern on cells of one size. A cell holds a block's signature and, if it
//! fits, the block; a longer one then goes straight to its receiver.

use std::ops::Range;

use ringmesh_collectives::{Kind, Shape};

use super::program::{Act, Instruction, Part, Program};
use super::run::Run;
use super::signature::Signature;
use super::{Collective, Collectives};
use crate::membership::{Group, check_rank};
use crate::message::Messages;
use crate::{Buffer, Result};

/// Among fewer ranks, a message to each is cheaper than the extra rounds.
const FEWEST_RANKS: usize = 32;
const HEADER: usize = size_of::<Signature>();
/// The cells of an all-to-all are forwarded several times, so they are shorter.
const ALL_TO_ALL_CELL: usize = 64;
const CELL: usize = 256;
const LONGEST_CELL: usize = 2048;

/// Who sends to whom in an exchange. All ranks that have a part in it must give the same pattern.
#[derive(Clone, Debug)]
pub enum Pattern {
    /// Any rank may have one block for any other.
    AllToAll,
    /// Each rank sends all its receivers the same block. `longest` is the longest block's length, if all know it.
    #[allow(missing_docs, reason = "the variant's text explains it")]
    Allgather { longest: Option<usize> },
    /// Each of these ranks sends one block to the root, which need not be among them.
    Gather(u32, Range<u32>),
    /// The root sends each of these ranks a block of its own.
    Scatter(u32, Range<u32>),
    /// The root sends all of them the same block.
    Broadcast(u32, Range<u32>),
}

impl Collective {
    /// Says that an exchange on a communicator of `size` ranks has this pattern, so that short blocks can be relayed.
    #[inline]
    pub fn following(self, pattern: Pattern, size: u32) -> Self {
        if pattern.members(size as usize).1.len() < FEWEST_RANKS {
            self
        } else {
            Self::Relayed(Box::new((self, pattern)))
        }
    }
}

impl Pattern {
    /// The root if it is not among the others, and the others.
    #[inline]
    fn members(&self, size: usize) -> (Option<u32>, Range<u32>) {
        match self {
            Self::AllToAll | Self::Allgather { .. } => (None, 0..size as u32),
            Self::Gather(root, others) | Self::Scatter(root, others) | Self::Broadcast(root, others) => {
                (Some(*root).filter(|root| !others.contains(root)), others.clone())
            }
        }
    }
}

/// The cells of one run. Its members are numbered from 0, with a root that is apart from the others last.
pub(super) struct Relay {
    /// The steps before this one are those of the regular collective.
    pub steps: u32,
    others: Range<u32>,
    cell: usize,
    received: Buffer,
    /// Whether `received` has a cell for each member, or only one.
    has_cell_each: bool,
}

fn member(others: &Range<u32>, rank: u32) -> usize {
    if others.contains(&rank) { (rank - others.start) as usize } else { others.len() }
}

impl Relay {
    /// The signature and the bytes of the block that `step` receives from `rank`, if that has come in its cell.
    pub fn block(&self, step: u32, rank: u32) -> Option<(Signature, Vec<u8>)> {
        let (start, mut signature) =
            (if self.has_cell_each { member(&self.others, rank) * self.cell } else { 0 }, Signature::default());
        (step >= self.steps).then(|| self.received.view().read(start, bytemuck::bytes_of_mut(&mut signature.0)))?;
        let mut bytes = vec![0; Some(signature.len()).filter(|&len| len <= self.cell - HEADER)?];
        self.received.view().read(start + HEADER, &mut bytes);
        Some((signature, bytes))
    }
}

impl Collectives {
    /// Turns the exchange that has been loaded into run `index` into a relayed one.
    #[cold]
    pub(super) fn add_relay(
        &mut self,
        index: usize,
        pattern: &Pattern,
        signature: Signature,
        group: &Group,
        messages: &Messages,
    ) -> Result<()> {
        let (apart, others) = pattern.members(group.size());
        let ranks = Vec::from_iter(others.clone().chain(apart));
        ranks.iter().try_for_each(|&rank| check_rank("rank", rank, group.size()))?;
        let (kind, root, cell_len) = match *pattern {
            Pattern::AllToAll => (Kind::AllToAll, others.start, ALL_TO_ALL_CELL),
            Pattern::Allgather { longest: Some(longest) } if longest > LONGEST_CELL - HEADER => return Ok(()),
            Pattern::Allgather { longest } => {
                (Kind::Allgather, others.start, longest.map_or(CELL, |len| (HEADER + len).next_power_of_two()))
            }
            Pattern::Gather(root, _) => (Kind::Gather, root, CELL),
            Pattern::Scatter(root, _) => (Kind::Scatter, root, CELL),
            Pattern::Broadcast(root, _) => (Kind::Broadcast, root, LONGEST_CELL),
        };
        let (book, root) = (&messages.peers.book, member(&others, root) as u32);
        let peers = Vec::from_iter(ranks.iter().map(|&rank| group.peers[rank as usize]));
        let members = Group::new(peers, member(&others, group.rank) as u32, book);
        let (regular, scale) = self.plans.find(&Shape { root, ..Shape::new(kind, cell_len) }, &members, book);

        let has_cell_each = |on_all: Kind, on_root: Kind| {
            [Kind::AllToAll, on_all].contains(&kind) || (kind == on_root && members.rank == root)
        };
        let (sends_each, receives_each) =
            (has_cell_each(Kind::AllToAll, Kind::Scatter), has_cell_each(Kind::Allgather, Kind::Gather));
        let [sent_len, received_len] =
            [sends_each, receives_each].map(|each| if each { ranks.len() * cell_len } else { cell_len });
        let run = &mut self.runs[index];
        let [cells, scratch] = run.scratch.buffers([sent_len + received_len, regular.scratch[0] * scale])?;
        let (sent, received) = (cells.slice(0, sent_len), cells.slice(sent_len, received_len));
        let filled = if kind == Kind::Broadcast { &received } else { &sent };
        run.fill_cells(signature, |to| {
            filled.slice(if sends_each { member(&others, to) * cell_len } else { 0 }, cell_len)
        });
        let steps = run.exchange.prepend(regular, scale, &ranks, run.operands.buffers.len() as u32);
        run.operands.buffers.extend([sent, received.clone(), scratch]);
        run.relay = Some(Box::new(Relay { steps, others, cell: cell_len, received, has_cell_each: receives_each }));
        Ok(())
    }
}

impl Run {
    /// Writes each block's signature into its cell. Where the block fits too, its send becomes a step that does nothing.
    fn fill_cells(&mut self, signature: Signature, cell_for: impl Fn(u32) -> Buffer) {
        for instruction in &mut self.exchange.instructions {
            let Act::Send { to, from, .. } = instruction.act else { continue };
            let (cell, block) = (cell_for(to), &self.operands.buffers[from.buffer as usize]);
            cell.view().write(0, bytemuck::bytes_of(&signature.with_data(block, block.len()).0));
            if HEADER + block.len() <= cell.len() {
                cell.slice(HEADER, block.len()).copy_from(block);
                let nothing = Part { len: 0, ..from };
                instruction.act = Act::Copy { from: nothing, into: nothing };
            }
        }
    }
}

impl Program {
    /// Puts a program that only moves bytes before this one, whose receives then wait for it. That program's ranks
    /// are indices into `ranks`, and its buffers follow this one's `buffers`. Returns how many steps it has.
    fn prepend(&mut self, first: &Program, scale: usize, ranks: &[u32], buffers: u32) -> u32 {
        let steps = first.instructions.len() as u32;
        for Instruction { act, after } in &mut self.instructions {
            *after += if *after > 0 { steps } else { 0 };
            match act {
                Act::Send { same_as, .. } => *same_as = same_as.map(|step| step + steps),
                Act::Receive { may_spin, .. } => (*may_spin, *after) = (false, steps.max(*after)),
                _ => {}
            }
        }
        let part = |part: Part| Part {
            buffer: part.buffer + buffers,
            start: part.start * scale,
            len: part.len * scale,
            ..part
        };
        let moved = first.instructions.iter().map(|&Instruction { act, after }| {
            let act = match act {
                Act::Send { to, from, same_as } => Act::Send { to: ranks[to as usize], from: part(from), same_as },
                Act::Receive { from, into, len, .. } => Act::Receive {
                    from: ranks[from as usize],
                    into: part(into),
                    len: len * scale,
                    folding: None,
                    may_spin: false,
                    fetch: None,
                },
                Act::Copy { from, into } => Act::Copy { from: part(from), into: part(into) },
                Act::Post { .. } | Act::Reduce { .. } | Act::Average { .. } => unreachable!("it only sends messages"),
            };
            Instruction { act, after }
        });
        self.instructions.splice(..0, moved);
        steps
    }
}
