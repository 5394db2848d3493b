//! Checks the arguments of a collective call and starts it.

use std::sync::Arc;

use ringmesh_collectives::{InPlace, Kind, Op, Shape, plan, reduce_scatter_uneven};

use super::Collective;
use super::executor::Launch;
use super::operands::Operands;
use super::program::{Fingerprint, Program};
use super::signature::{Signature, Verb};
use crate::comm::check_rank;
use crate::message::{Key, Linger};
use crate::state::State;
use crate::{Buffer, Call, Error, ErrorKind, Reducer, Request, Result};

static NO_BUFFER: Buffer = Buffer::EMPTY;

/// A call that has a plan, in one form for all kinds.
#[derive(Clone, Copy)]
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
            Collective::WindowBarrier => bare(Verb::FreeWindow, Kind::Barrier, None, [0, 0], None),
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
    fn misfit(self) -> Error {
        let sides = [("input", self.input, self.blocks[0]), ("output", self.output, self.blocks[1])];
        let told = sides.into_iter().filter(|side| side.2 > 0).filter_map(|(name, buffer, blocks)| {
            let share = if blocks > 1 { format!(" for {blocks} ranks") } else { String::new() };
            Some(format!("the {name} has {}{share}", buffer?.describe()))
        });
        let told: Vec<String> = told.collect();
        Error::new(ErrorKind::InvalidArgument, format!("buffers of unequal length: {}", told.join(" but ")))
    }

    #[inline(always)]
    fn fingerprint(&self, signature: Signature, uneven: bool) -> Fingerprint {
        let size = self.reducer.map_or(0, Reducer::element_size);
        let ordered = matches!(self.reducer, Some(Reducer::Custom(op)) if !op.commutative());
        let widens = matches!(self.reducer, Some(Reducer::Builtin(kernel)) if kernel.widens());
        let flags = self.in_place as u64 | u64::from(ordered) << 2 | u64::from(widens) << 3 | u64::from(uneven) << 4;
        [signature.0[0], signature.0[1], (size as u64) << 5 | flags]
    }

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
    let count = crate::data::divide(len, size);
    if count * size == len {
        return Ok(count);
    }
    Err(Error::new(ErrorKind::InvalidArgument, format!("{len} bytes are no whole number of elements of {size} bytes")))
}

impl State {
    /// Starts a collective on the communicator in `slot`. A refused call leaves no trace.
    /// `linger` is set if the caller will flush and wait next.
    #[inline(always)]
    pub fn start_collective(
        &mut self,
        slot: usize,
        call: Call,
        collective: &Collective,
        linger: Option<Linger>,
    ) -> Result<Request> {
        // The same code three times: the two calls whose latency counts most get copies made for their constants.
        match collective {
            Collective::Allreduce { .. } => self.start_any(slot, call, collective, linger),
            Collective::Barrier => self.start_any(slot, call, &Collective::Barrier, linger),
            _ => self.start_other(slot, call, collective, linger),
        }
    }

    #[inline(never)]
    fn start_other(
        &mut self,
        slot: usize,
        call: Call,
        collective: &Collective,
        linger: Option<Linger>,
    ) -> Result<Request> {
        self.start_any(slot, call, collective, linger)
    }

    #[inline(always)]
    fn start_any(
        &mut self,
        slot: usize,
        call: Call,
        collective: &Collective,
        linger: Option<Linger>,
    ) -> Result<Request> {
        let context = &mut self.contexts[slot];
        let ranks = context.group.world_ranks.len();
        let Some(planned) = Planned::of(collective, context.rank, ranks) else {
            return self.start_exchange(slot, call, collective, linger.is_some());
        };
        if let Some(root) = planned.root {
            check_rank("root", root, ranks)?;
        }
        let (buffer, len) = planned.block()?;
        let signature = Signature::new(planned.verb, planned.reducer, planned.root);
        let signature = buffer.map_or(signature, |buffer| signature.with_data(buffer, len));
        let counts = if let Collective::ReduceScatter { counts, .. } = collective { counts.as_deref() } else { None };
        let fingerprint = planned.fingerprint(signature, counts.is_some());
        let program = match context.plans.take(fingerprint) {
            Some(program) if counts.is_none() => program,
            _ => self.compile(slot, planned, len, counts)?,
        };

        let scratch = if program.scratch == [0; 2] { None } else { Some(self.executor.scratch(&program)?) };
        let [first, second] = scratch.as_ref().map_or([&NO_BUFFER; 2], |scratch| scratch.each_ref());
        let buffers = [planned.input.unwrap_or(&NO_BUFFER), planned.output.unwrap_or(&NO_BUFFER), first, second];
        let context = &mut self.contexts[slot];
        let key = Key { context: context.id | 1, peer: self.rank, tag: context.history.record(signature, call) };
        let (reducer, operands) = (planned.reducer, Operands { buffers: &buffers, reducer: planned.reducer, ranks });
        let done = match linger {
            Some(linger) if program.is_brief => self.sprint(&program, &operands, key, signature, linger),
            _ => 0,
        };
        let request = if done == program.instructions.len() {
            Request::COMPLETE
        } else {
            let launch = Launch { program: &program, reducer, signature, per_pair: false, key, ranks };
            self.launch(launch, buffers.into_iter().cloned(), done, linger.is_some())
        };
        self.contexts[slot].plans.latest = Some((fingerprint, program));
        Ok(request)
    }

    /// `counts` are those of an uneven reduce-scatter.
    #[cold]
    fn compile(&mut self, slot: usize, planned: Planned, len: usize, counts: Option<&[usize]>) -> Result<Arc<Program>> {
        let (shape, context) = (planned.shape(len)?, &mut self.contexts[slot]);
        let (rank, world_ranks) = (context.rank, &*context.group.world_ranks);
        let plan = if let Some(counts) = counts {
            let output_fits =
                |own: &usize| planned.input.is_none() || planned.output.is_some_and(|output| output.len() == *own);
            if counts.len() != world_ranks.len()
                || counts.iter().sum::<usize>() != len
                || !output_fits(&counts[rank as usize])
            {
                return Err(Error::new(
                    ErrorKind::InvalidArgument,
                    "buffers of unequal length: they do not fit the counts",
                ));
            }
            let counts: Vec<usize> =
                counts.iter().map(|&len| whole_elements(len, shape.element_size)).collect::<Result<_>>()?;
            reduce_scatter_uneven(&shape, &counts, rank)
        } else {
            plan(&shape, context.plans.topology(world_ranks, &self.cards), rank, self.executor.forced)
        };
        Ok(Arc::new(Program::compile(&plan, shape.element_size, world_ranks)))
    }

    fn start_exchange(&mut self, slot: usize, call: Call, collective: &Collective, waits: bool) -> Result<Request> {
        let Collective::Exchange { sends, receives, reducer } = collective else {
            unreachable!("all others are planned")
        };
        let context = &mut self.contexts[slot];
        let (world_ranks, reducer) = (&context.group.world_ranks, reducer.as_ref());
        let ranks = world_ranks.len();
        for (peer, buffer) in sends.iter().chain(receives) {
            check_rank("rank", *peer, ranks)?;
            whole_elements(buffer.len(), reducer.map_or(1, Reducer::element_size))?;
        }
        let program = Arc::new(Program::exchange(sends, receives, reducer.is_some(), context.rank, world_ranks)?);
        // Between two groups only some ranks reduce, so the op is no part of it.
        let signature = Signature::new(Verb::Exchange, None, None);
        let key = Key { context: context.id | 1, peer: self.rank, tag: context.history.record(signature, call) };
        let buffers = sends.iter().chain(receives).map(|(_, buffer)| buffer.clone());
        Ok(self.launch(Launch { program: &program, reducer, signature, per_pair: true, key, ranks }, buffers, 0, waits))
    }
}
