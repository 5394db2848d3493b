//! Begins a collective. Its steps work on the caller's own arguments for as long as none has to wait, which in a short
//! call is to the end. Only then are they copied into a run.

use std::sync::Arc;
use std::time::Duration;

use ringmesh_collectives::{InPlace, Shape, reduce_scatter_uneven};

use super::checked::{Checked, Exchange, Form, NO_BUFFER, elements};
use super::program::{Act, Program};
use super::run::{Run, Urgency};
use super::signature::Signature;
use super::steps::Steps;
use super::{Collectives, Pattern};
use crate::membership::Group;
use crate::message::Messages;
use crate::{Buffer, Call, Error, ErrorKind, Result};

/// A call, and the communicator that it is made on.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub call: Call,
    pub slot: usize,
    pub id: u64,
    pub group: &'a Arc<Group>,
}

/// How far a call has got without waiting.
#[derive(Clone, Copy)]
pub(crate) enum Begun {
    Ended,
    /// The run in this slot must be launched next.
    Loaded(usize),
    /// Only with [`Urgency::Pausing`]. The engine keeps nothing of the call meanwhile.
    Paused(Pause),
}

/// Where a call goes on from.
#[derive(Clone, Copy)]
pub(crate) struct Pause {
    signature: Signature,
    tag: u32,
    next: usize,
}

impl Collectives {
    /// Does the steps that need not wait: from the first or, if this call was `paused`, from there. A refused call leaves
    /// no trace.
    #[inline(always)]
    pub fn begin(
        &mut self,
        messages: &mut Messages,
        site: Site,
        checked: &Checked,
        paused: Option<Pause>,
        urgency: &mut Urgency,
    ) -> Result<Begun> {
        let (shape, [input, output], uneven) = match checked.form {
            Form::Planned { ref shape, buffers, uneven } => (shape, buffers, uneven),
            Form::Exchange { exchange, pattern } => {
                return self.begin_exchange(messages, site, checked, (exchange, pattern), urgency);
            }
        };
        let (own_program, scratch);
        let slot = self.next_slot();
        let (program, scale) = match uneven {
            None => self.plans.find(shape, site.group, &messages.peers.book),
            Some(lens) => {
                own_program = compile_uneven(*shape, output, lens, site.group)?;
                (&own_program, 1)
            }
        };
        let history = &mut self.histories.open[site.slot];
        history.algorithm = program.algorithm;
        if checked.signature.is_empty() {
            // Programs leave out such calls on some ranks, so it sends nothing and takes no number.
            history.empty_call = checked.signature.as_empty_call();
            return Ok(Begun::Ended);
        }
        let mut buffers = [input, output, &NO_BUFFER, &NO_BUFFER];
        let has_scratch = program.scratch != [0; 2];
        if has_scratch {
            scratch = self.runs[slot].scratch.buffers([program.scratch[0] * scale, program.scratch[1] * scale])?;
            (buffers[2], buffers[3]) = (&scratch[0], &scratch[1]);
        }
        let Pause { signature, tag, next: first } = paused.unwrap_or_else(|| {
            let (signature, tag) = history.record(checked.signature, site.call);
            Pause { signature, tag, next: 0 }
        });
        let (reducer, peers, context) = (checked.reducer, &*site.group.peers, site.id | 1);
        let steps = Steps { buffers, reducer, scale, peers, context, tag, signature, is_exchange: false };
        for (next, instruction) in (first..).zip(&program.instructions[first..]) {
            if !steps.try_now(&instruction.act, messages, *urgency) {
                if *urgency == Urgency::Pausing && program.can_pause_before(next) {
                    return Ok(Begun::Paused(Pause { signature, tag, next }));
                }
                let run = &mut self.runs[slot];
                if !Arc::ptr_eq(&run.planned, program) {
                    run.planned = program.clone();
                }
                steps.buffers[..if has_scratch { 4 } else { 2 }]
                    .iter()
                    .for_each(|&it| run.operands.buffers.push(it.clone()));
                run.take_over(&steps, site.group, checked.element_size, next, urgency);
                self.name_steps(slot);
                return Ok(Begun::Loaded(slot));
            }
        }
        if has_scratch {
            self.runs[slot].scratch.trim();
        }
        Ok(Begun::Ended)
    }

    #[inline(never)]
    fn begin_exchange(
        &mut self,
        messages: &mut Messages,
        site: Site,
        checked: &Checked,
        (exchange, pattern): (Exchange, Option<&Pattern>),
        urgency: &mut Urgency,
    ) -> Result<Begun> {
        let (reducer, rank, slot) = (checked.reducer, site.group.rank, self.next_slot());
        if let Some(pattern) = pattern {
            self.runs[slot].load_exchange(exchange, reducer.is_some(), rank);
            let signature = checked.signature.after(self.histories.open[site.slot].empty_call);
            self.add_relay(slot, pattern, signature, site.group, messages).inspect_err(|_| self.unload(slot))?;
        }
        let (signature, tag) = self.histories.open[site.slot].record(checked.signature, site.call);
        let (peers, context, mut next) = (&*site.group.peers, site.id | 1, 0);
        let steps = Steps { buffers: exchange, reducer, scale: 1, peers, context, tag, signature, is_exchange: true };
        if pattern.is_none() {
            self.plans.note_direct_exchange(&messages.peers.book);
            if exchange.each_step(
                reducer.is_some(),
                rank,
                #[inline(always)]
                |act| steps.try_now(&act, messages, *urgency).then(|| next += 1).is_some(),
            ) {
                return Ok(Begun::Ended);
            }
            self.runs[slot].load_exchange(exchange, reducer.is_some(), rank);
        }
        self.runs[slot].take_over(&steps, site.group, checked.element_size, next, urgency);
        self.name_steps(slot);
        Ok(Begun::Loaded(slot))
    }

    fn name_steps(&mut self, slot: usize) {
        self.runs[slot].first_name = self.named_steps;
        self.named_steps += self.runs[slot].program().instructions.len() as u64;
    }

    /// The time of a call by the cost model, if it has a plan.
    pub fn estimate(&self, messages: &Messages, group: &Group, checked: &Checked) -> Option<Duration> {
        let Form::Planned { shape, .. } = &checked.form else { return None };
        Some(self.plans.estimate(shape, group, &messages.peers.book))
    }
}

impl Run {
    fn load_exchange(&mut self, exchange: Exchange, reduces: bool, rank: u32) {
        self.exchange.load_exchange(exchange, reduces, rank);
        for transfers in [exchange.sends, exchange.receives] {
            self.operands.buffers.extend(transfers.iter().map(|(_, buffer)| buffer.clone()));
        }
    }

    /// Goes on from step `next`, once it has its program and its buffers.
    #[inline(always)]
    fn take_over<B>(
        &mut self,
        steps: &Steps<B>,
        group: &Arc<Group>,
        element_size: usize,
        next: usize,
        urgency: &mut Urgency,
    ) {
        if !Arc::ptr_eq(&self.group, group) {
            self.group = group.clone();
        }
        (self.operands.reducer, self.operands.scale, self.element_size) =
            (steps.reducer.cloned(), steps.scale, element_size);
        (self.context, self.tag, self.signature) = (steps.context, steps.tag, steps.signature);
        (self.is_exchange, self.next) = (steps.is_exchange, next as u32);
        if self.program().instructions.get(next).is_some_and(|step| matches!(step.act, Act::Receive { .. })) {
            urgency.stop_polling();
        }
    }
}

/// The program of a reduce-scatter whose blocks have these lengths.
#[inline(never)]
fn compile_uneven(shape: Shape, output: &Buffer, lens: &[usize], group: &Group) -> Result<Arc<Program>> {
    let output_fits = |own: usize| shape.in_place != InPlace::No || output.len() == own;
    if lens.len() != group.size()
        || lens.iter().sum::<usize>() != shape.count * shape.element_size
        || !output_fits(lens[group.rank as usize])
    {
        return Err(Error::new(ErrorKind::InvalidArgument, "buffers of unequal length: they do not fit the counts"));
    }
    let counts = lens.iter().map(|&len| elements(len, shape.element_size)).collect::<Result<Vec<_>>>()?;
    let plan = reduce_scatter_uneven(&Shape { count: 0, ..shape }, &counts, group.rank);
    Ok(Arc::new(Program::compile(&plan, shape.element_size)))
}
