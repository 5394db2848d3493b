//! One rank's buffers, as the caller lays them out and as the collective must leave them.

use std::ops::Range;

use ringmesh_collectives::{InPlace, Kind, Place, Plan, Shape, Span};

use super::value::Value;
use super::{Call, Fault};

/// What one element of the output must become.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub contributors: u64,
    pub position: usize,
}

pub struct Memory {
    /// Indexed by `Place`.
    buffers: [Vec<Option<Value>>; 4],
    /// The part of the output that may be written.
    writable: Range<usize>,
    /// What the output must hold from `result_start` on.
    pub wanted: Vec<Wanted>,
    result_start: usize,
}

impl Memory {
    pub fn new(call: &Call, rank: usize, plan: &Plan) -> Memory {
        let Shape { kind, count, .. } = call.shape;
        let (ranks, root, in_place) = (call.in_place.len(), call.shape.root as usize, call.in_place[rank]);
        let counts = call.counts.clone().unwrap_or_else(|| vec![count; ranks]);
        let (own, total): (usize, usize) = (counts[..rank].iter().sum(), counts.iter().sum());
        let below = |rank: usize| (1 << rank) - 1;
        let run =
            |contributors, first, len| (first..first + len).map(move |position| Wanted { contributors, position });
        let block_of_each = |first| (0..ranks).flat_map(|source| run(1 << source, first, count)).collect();
        let (given, wanted): (usize, Vec<Wanted>) = match kind {
            Kind::Barrier => (0, vec![]),
            Kind::Broadcast => (if rank == root { count } else { 0 }, run(1 << root, 0, count).collect()),
            Kind::Reduce | Kind::Gather if rank != root => (count, vec![]),
            Kind::Reduce | Kind::Allreduce => (count, run(below(ranks), 0, count).collect()),
            Kind::ReduceScatter => (total, run(below(ranks), own, counts[rank]).collect()),
            Kind::Scan => (count, run(below(rank + 1), 0, count).collect()),
            Kind::ExclusiveScan => (count, run(below(rank), 0, if rank == 0 { 0 } else { count }).collect()),
            Kind::Gather | Kind::Allgather => (count, block_of_each(0)),
            Kind::Scatter if rank == root && in_place != InPlace::No => (total, vec![]),
            Kind::Scatter => (if rank == root { total } else { 0 }, run(1 << root, own, count).collect()),
            Kind::AllToAll => (total, block_of_each(own)),
        };
        let mut input: Vec<_> = (0..given).map(|position| Some(Value::input(rank, position))).collect();
        let mut output = Vec::new();
        if kind == Kind::Broadcast || (in_place != InPlace::No && kind != Kind::Scatter) {
            output.resize(if matches!(kind, Kind::Gather | Kind::Allgather) { own } else { 0 }, None);
            output.append(&mut input);
        }
        output.resize(output.len().max(wanted.len()), None);
        let result_start = if kind == Kind::ReduceScatter && in_place == InPlace::Yes { own } else { 0 };
        let writable = match kind {
            Kind::Broadcast if rank == root => 0..0,
            _ => result_start..result_start + wanted.len(),
        };
        let wide = vec![None; if call.shape.widens { plan.wide } else { 0 }];
        Memory { buffers: [input, output, vec![None; plan.scratch], wide], writable, wanted, result_start }
    }

    pub fn read(&self, span: Span) -> Result<Vec<Value>, Fault> {
        let cells =
            self.buffers[span.place as usize].get(span.start..span.start + span.len).ok_or(Fault::OutOfBounds)?;
        cells.iter().map(|cell| cell.ok_or(Fault::Unwritten)).collect()
    }

    pub fn write(&mut self, span: Span, values: Vec<Value>) -> Result<(), Fault> {
        let range = span.start..span.start + span.len;
        let allowed = match span.place {
            Place::Input => false,
            Place::Output => self.writable.start <= range.start && range.end <= self.writable.end,
            Place::Scratch | Place::Wide => true,
        };
        let cells = self.buffers[span.place as usize].get_mut(range).filter(|_| allowed || span.len == 0);
        for (cell, value) in cells.ok_or(Fault::OutOfBounds)?.iter_mut().zip(values) {
            *cell = Some(value.stored(span.place == Place::Wide));
        }
        Ok(())
    }

    pub fn result(&self) -> Result<Vec<Value>, Fault> {
        self.read(Span { place: Place::Output, start: self.result_start, len: self.wanted.len() })
    }
}
