//! Checks the arguments of a collective call, and loads a run with them.

use std::sync::Arc;
use std::time::Duration;

use ringmesh_collectives::reduce_scatter_uneven;

use super::planned::{OpTraits, Planned};
use super::plans::PlanKey;
use super::program::Program;
use super::signature::{CallKind, Signature};
use super::{Collective, Collectives};
use crate::membership::{Group, check_rank};
use crate::message::Messages;
use crate::{Buffer, Call, Error, ErrorKind, Result};

impl Collectives {
    /// Loads a run with a collective on the communicator in that slot, and gives the run's slot. It must be launched
    /// next. A refused call leaves no trace.
    #[inline(always)]
    pub fn load(
        &mut self,
        messages: &Messages,
        communicator: usize,
        call: Call,
        (collective, op): (&Collective, OpTraits),
    ) -> Result<usize> {
        let (slot, on) = (self.next_slot(), &messages.communicators[communicator]);
        let signature = match Planned::of(collective, on.group.rank, on.group.size()) {
            Some(planned) => {
                let signature = self.load_planned(slot, (planned, op), collective, &on.group, messages)?;
                self.histories.open[communicator].algorithm = self.runs[slot].planned.0.algorithm;
                if signature.is_empty() {
                    self.skip(slot, communicator, signature);
                    return Ok(slot);
                }
                signature
            }
            None => match collective {
                Collective::Relayed(relayed) => {
                    let signature = self.load_exchange(slot, (&relayed.0, op), &on.group)?;
                    self.add_relay(slot, &relayed.1, signature, &on.group, messages)
                        .inspect_err(|_| self.unload(slot))?;
                    signature
                }
                _ => self.load_exchange(slot, (collective, op), &on.group)?,
            },
        };
        let run = &mut self.runs[slot];
        if !Arc::ptr_eq(&run.group, &on.group) {
            run.group = on.group.clone();
        }
        (run.element_size, run.context) = (op.element_size, on.id | 1);
        (run.signature, run.tag) = self.histories.open[communicator].record(signature, call);
        (run.next, run.first_name) = (0, self.named_steps);
        self.named_steps += run.program().instructions.len() as u64;
        Ok(slot)
    }

    /// The time of a call by the cost model, if it has a plan.
    pub fn estimate(
        &self,
        messages: &Messages,
        communicator: usize,
        (collective, op): (&Collective, OpTraits),
    ) -> Result<Option<Duration>> {
        let group = &messages.communicators[communicator].group;
        let Some(planned) = Planned::of(collective, group.rank, group.size()) else { return Ok(None) };
        let shape = planned.shape(op, op.count(planned.block()?.1)?);
        Ok(Some(self.plans.estimate(&shape, group, &messages.peers.book)))
    }

    #[inline(always)]
    fn load_planned(
        &mut self,
        slot: usize,
        (planned, op): (Planned, OpTraits),
        collective: &Collective,
        group: &Group,
        messages: &Messages,
    ) -> Result<Signature> {
        if let Some(root) = planned.root {
            check_rank("root", root, group.size())?;
        }
        let ((buffer, len), run) = (planned.block()?, &mut self.runs[slot]);
        let key = planned.key(group.placement, op, op.count(len)?);
        if let Collective::ReduceScatter { counts: Some(counts), .. } = collective {
            run.planned = (Arc::new(compile_uneven(planned, op, len, counts, group)?), PlanKey::default(), 1);
        } else if run.planned.1 != key {
            let (program, scale) = self.plans.find(key, || planned.shape(op, key.count), group, &messages.peers.book);
            if !Arc::ptr_eq(&run.planned.0, program) {
                run.planned.0 = program.clone();
            }
            (run.planned.1, run.planned.2) = (key, scale);
        }
        let (scratch, scale) = (run.planned.0.scratch, run.planned.2);
        let scratch = if scratch == [0; 2] { None } else { Some(run.scratch.buffers(scratch.map(|len| len * scale))?) };
        run.operands
            .buffers
            .extend([planned.input, planned.output].map(|buffer| buffer.map_or(Buffer::EMPTY, Buffer::clone)));
        if let Some(scratch) = scratch {
            run.operands.buffers.extend(scratch);
        }
        (run.is_exchange, run.operands.scale, run.operands.reducer) = (false, scale, planned.reducer.cloned());
        let signature = Signature::new(planned.call_kind, planned.reducer, planned.root);
        Ok(buffer.map_or(signature, |buffer| signature.with_data(buffer, len)))
    }

    fn load_exchange(
        &mut self,
        slot: usize,
        (collective, op): (&Collective, OpTraits),
        group: &Group,
    ) -> Result<Signature> {
        let Collective::Exchange { sends, receives, reducer } = collective else {
            return Err(Error::new(ErrorKind::InvalidArgument, "only an exchange can follow a pattern"));
        };
        for (peer, buffer) in sends.iter().chain(receives) {
            check_rank("rank", *peer, group.size())?;
            op.count(buffer.len())?;
        }
        let run = &mut self.runs[slot];
        run.exchange.load_exchange(
            [sends, receives],
            [reducer.is_some(), reducer.is_none() && !self.strict],
            group.rank,
        )?;
        for transfers in [sends, receives] {
            run.operands.buffers.extend(transfers.iter().map(|(_, buffer)| buffer.clone()));
        }
        (run.is_exchange, run.operands.scale, run.operands.reducer) = (true, 1, reducer.clone());
        // Between two groups only some ranks reduce, so the op is no part of it.
        Ok(Signature::new(CallKind::Exchange, None, None))
    }
}

/// The program of a reduce-scatter of `len` bytes whose blocks have these lengths.
fn compile_uneven(planned: Planned, op: OpTraits, len: usize, lens: &[usize], group: &Group) -> Result<Program> {
    let output_fits = |own: usize| planned.input.is_none() || planned.output.is_some_and(|output| output.len() == own);
    if lens.len() != group.size() || lens.iter().sum::<usize>() != len || !output_fits(lens[group.rank as usize]) {
        return Err(Error::new(ErrorKind::InvalidArgument, "buffers of unequal length: they do not fit the counts"));
    }
    let counts = lens.iter().map(|&len| op.count(len)).collect::<Result<Vec<_>>>()?;
    Ok(Program::compile(&reduce_scatter_uneven(&planned.shape(op, 0), &counts, group.rank), op.element_size))
}
