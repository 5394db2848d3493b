//! Checks the arguments of a collective call and starts it.

use std::sync::Arc;

use ringmesh_collectives::{InPlace, Kind, Op, Shape, reduce_scatter_uneven};

use super::program::{Program, Setting};
use super::signature::{Signature, Verb};
use super::{Collective, Urgency};
use crate::engine::comm::check_rank;
use crate::engine::state::State;
use crate::engine::{Buffer, Call, Error, ErrorKind, Reducer, Request, Result};

/// A call that has a plan, in one form for all kinds.
struct Planned<'a> {
    verb: Verb,
    kind: Kind,
    input: Option<&'a Buffer>,
    output: Option<&'a Buffer>,
    /// How many blocks each of the two holds here; 0 if it has no meaning on this rank.
    blocks: [usize; 2],
    reducer: Option<&'a Reducer>,
    root: Option<u32>,
    in_place: InPlace,
}

impl<'a> Planned<'a> {
    #[inline(always)]
    fn of(collective: &'a Collective, rank: u32, size: usize) -> Option<Self> {
        let new = |verb, kind, input: &'a Option<Buffer>, output, blocks, reducer, root| {
            let in_place = if input.is_some() { InPlace::No } else { InPlace::Yes };
            Self { verb, kind, input: input.as_ref(), output, blocks, reducer, root, in_place }
        };
        let bare = |verb, kind, output, blocks, root| Self {
            in_place: InPlace::No,
            ..new(verb, kind, &None, output, blocks, None, root)
        };
        let at_root = |root: u32, blocks: usize| if root == rank { blocks } else { 0 };
        Some(match collective {
            Collective::Barrier => bare(Verb::Barrier, Kind::Barrier, None, [0, 0], None),
            Collective::FinalBarrier => bare(Verb::Finalize, Kind::Barrier, None, [0, 0], None),
            Collective::Broadcast { buffer, root } => {
                bare(Verb::Broadcast, Kind::Broadcast, Some(buffer), [0, 1], Some(*root))
            }
            Collective::Reduce { input, output, reducer, root } => {
                let call = new(
                    Verb::Reduce,
                    Kind::Reduce,
                    input,
                    Some(output),
                    [1, at_root(*root, 1)],
                    Some(reducer),
                    Some(*root),
                );
                if *root == rank {
                    call
                } else {
                    Self { input: call.input.or(call.output), in_place: InPlace::No, ..call }
                }
            }
            Collective::Allreduce { input, output, reducer } => {
                new(Verb::Allreduce, Kind::Allreduce, input, Some(output), [1, 1], Some(reducer), None)
            }
            Collective::Scan { input, output, reducer, exclusive: false } => {
                new(Verb::Scan, Kind::Scan, input, Some(output), [1, 1], Some(reducer), None)
            }
            Collective::Scan { input, output, reducer, exclusive: true } => {
                let blocks = [1, usize::from(rank > 0 || input.is_none())];
                new(Verb::ExclusiveScan, Kind::ExclusiveScan, input, Some(output), blocks, Some(reducer), None)
            }
            Collective::ReduceScatter { input, output, reducer, counts, at_front } => {
                let blocks = match (counts, input) {
                    (None, Some(_)) => [size, 1],
                    (None, None) => [0, size],
                    (Some(_), Some(_)) => [1, 0],
                    (Some(_), None) => [0, 1],
                };
                let call =
                    new(Verb::ReduceScatter, Kind::ReduceScatter, input, Some(output), blocks, Some(reducer), None);
                if *at_front && input.is_none() { Self { in_place: InPlace::AtFront, ..call } } else { call }
            }
            Collective::Gather { input, output, root } => {
                let call =
                    new(Verb::Gather, Kind::Gather, input, Some(output), [1, at_root(*root, size)], None, Some(*root));
                if *root == rank { call } else { Self { in_place: InPlace::No, ..call } }
            }
            Collective::Scatter { input, output, root } => {
                let in_place = if *root == rank && output.is_none() { InPlace::Yes } else { InPlace::No };
                Self {
                    input: Some(input),
                    in_place,
                    ..bare(Verb::Scatter, Kind::Scatter, output.as_ref(), [at_root(*root, size), 1], Some(*root))
                }
            }
            Collective::Allgather { input, output } => {
                new(Verb::Allgather, Kind::Allgather, input, Some(output), [1, size], None, None)
            }
            Collective::AllToAll { input, output } => {
                new(Verb::AllToAll, Kind::AllToAll, input, Some(output), [size, size], None, None)
            }
            Collective::Exchange { .. } => return None,
        })
    }

    /// A buffer that starts with one rank's data, and the length of that.
    #[inline(always)]
    fn block(&self) -> Result<(Option<&'a Buffer>, usize)> {
        let measured = |buffer: Option<&'a Buffer>, blocks: usize| {
            buffer
                .filter(|_| blocks > 0)
                .map(|buffer| (buffer, if blocks == 1 { buffer.len() } else { buffer.len() / blocks }))
        };
        let (input, output) = (measured(self.input, self.blocks[0]), measured(self.output, self.blocks[1]));
        let Some((buffer, len)) = input.or(output) else { return Ok((None, 0)) };
        let fits = |side: Option<(&Buffer, usize)>, blocks| side.is_none_or(|(buffer, _)| buffer.len() == len * blocks);
        if fits(input, self.blocks[0]) && fits(output, self.blocks[1]) {
            Ok((Some(buffer), len))
        } else {
            Err(self.misfit())
        }
    }

    #[cold]
    fn misfit(&self) -> Error {
        let sides = [("input", self.input, self.blocks[0]), ("output", self.output, self.blocks[1])];
        let told = sides.into_iter().filter(|side| side.2 > 0).filter_map(|(name, buffer, blocks)| {
            let share = if blocks > 1 { format!(" for {blocks} ranks") } else { String::new() };
            Some(format!("the {name} has {}{share}", buffer?.describe()))
        });
        let told: Vec<String> = told.collect();
        Error::new(ErrorKind::InvalidArgument, format!("buffers of unequal length: {}", told.join(" but ")))
    }

    #[inline(always)]
    fn shape(&self, len: usize) -> Result<Shape> {
        let (element_size, commutative, widens, averages) = match self.reducer {
            None => (1, true, false, false),
            Some(Reducer::Builtin(kernel)) => {
                (kernel.element_size(), true, kernel.widens(), kernel.op() == Op::Average)
            }
            Some(reducer @ Reducer::Custom(op)) => (reducer.element_size(), op.commutative(), false, false),
        };
        let count = whole_elements(len, element_size)?;
        let (kind, root, in_place) = (self.kind, self.root.unwrap_or(0), self.in_place);
        Ok(Shape { kind, count, element_size, root, in_place, commutative, widens, averages })
    }
}

#[inline]
fn whole_elements(len: usize, size: usize) -> Result<usize> {
    let count = crate::engine::data::divide(len, size);
    if count * size == len {
        return Ok(count);
    }
    Err(Error::new(ErrorKind::InvalidArgument, format!("{len} bytes are no whole number of elements of {size} bytes")))
}

impl State {
    /// Starts a collective on the communicator in `slot`. A refused call leaves no trace.
    #[inline]
    pub fn start_collective(
        &mut self,
        slot: usize,
        call: Call,
        collective: &Collective,
        urgency: Urgency,
    ) -> Result<Request> {
        let context = &mut self.contexts[slot];
        let (rank, world_ranks) = (context.rank, &*context.group.world_ranks);
        let Some(planned) = Planned::of(collective, rank, world_ranks.len()) else {
            return self.start_exchange(slot, call, collective, urgency);
        };
        if let Some(root) = planned.root {
            check_rank("root", root, world_ranks.len())?;
        }
        let (buffer, len) = planned.block()?;
        let shape = planned.shape(len)?;
        let mut signature = Signature::new(planned.verb, planned.reducer, planned.root);
        let uneven;
        let program = if let Collective::ReduceScatter { counts: Some(counts), output, input, .. } = collective {
            if counts.len() != world_ranks.len()
                || counts.iter().sum::<usize>() != len
                || (input.is_some() && output.len() != counts[rank as usize])
            {
                return Err(Error::new(
                    ErrorKind::InvalidArgument,
                    "buffers of unequal length: they do not fit the counts",
                ));
            }
            let counts: Vec<usize> =
                counts.iter().map(|&len| whole_elements(len, shape.element_size)).collect::<Result<_>>()?;
            uneven = Arc::new(Program::compile(
                &reduce_scatter_uneven(&shape, &counts, rank),
                shape.element_size,
                world_ranks,
            ));
            &uneven
        } else {
            context
                .plans
                .program(&shape, Setting { rank, world_ranks, cards: &self.cards, forced: self.executor.forced })
        };
        if let Some(buffer) = buffer {
            signature = signature.with_data(buffer, len);
        }
        let buffers = [planned.input, planned.output].map(|buffer| buffer.cloned().unwrap_or(Buffer::EMPTY));
        let run = self.executor.load(program, buffers, planned.reducer, signature, false)?;
        let tag = context.history.record(signature, call);
        let (id, ranks) = (context.id, world_ranks.len());
        Ok(self.launch(run, id, tag, ranks, urgency))
    }

    fn start_exchange(
        &mut self,
        slot: usize,
        call: Call,
        collective: &Collective,
        urgency: Urgency,
    ) -> Result<Request> {
        let Collective::Exchange { sends, receives, reducer } = collective else {
            unreachable!("all others are planned")
        };
        let context = &mut self.contexts[slot];
        let world_ranks = &context.group.world_ranks;
        for (peer, buffer) in sends.iter().chain(receives) {
            check_rank("rank", *peer, world_ranks.len())?;
            whole_elements(buffer.len(), reducer.as_ref().map_or(1, Reducer::element_size))?;
        }
        let program = Arc::new(Program::exchange(sends, receives, reducer.is_some(), context.rank, world_ranks)?);
        // Between two groups only some ranks reduce, so the op is no part of it.
        let signature = Signature::new(Verb::Exchange, None, None);
        let buffers = sends.iter().chain(receives).map(|(_, buffer)| buffer.clone());
        let run = self.executor.load(&program, buffers, reducer.as_ref(), signature, true)?;
        let tag = context.history.record(signature, call);
        let (id, ranks) = (context.id, world_ranks.len());
        Ok(self.launch(run, id, tag, ranks, urgency))
    }
}
