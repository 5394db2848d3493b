//! Begins a collective. Its steps work on the caller's own arguments for as long as none has to wait, which in a short
//! call is to the end. Only then are they copied into a run.

use std::sync::Arc;
use std::time::Duration;

use ringmesh_collectives::{InPlace, Shape, reduce_scatter_uneven};
use ringmesh_transport::{MAX_INLINE, SlotId};

use super::checked::{Checked, Exchange, Form, NO_BUFFER, elements};
use super::program::{Act, Program};
use super::run::{Run, Urgency};
use super::signature::Signature;
use super::slots::SlotCall;
use super::steps::{Buffers, Steps};
use super::user_op::UserWork;
use super::{Collectives, Pattern};
use crate::membership::Group;
use crate::message::Messages;
use crate::{Buffer, Call, Error, ErrorKind, Reducer, Result};

/// A call, and the communicator that it is made on.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub call: Call,
    /// Its index in the table of communicators.
    pub communicator: usize,
    pub id: u64,
    pub group: &'a Arc<Group>,
}

/// How far a call has got without waiting.
#[derive(Clone, Copy)]
pub(crate) enum Begun {
    Ended,
    /// The run of this index must be launched next.
    Loaded(usize),
    /// Only if the caller's urgency allows it. The caller must come back with [`Cursor::pause`].
    Paused,
}

/// What the caller keeps of a call. One that is paused has no run and no request.
pub(crate) struct Cursor {
    pub urgency: Urgency,
    pub pause: Option<Pause>,
    /// What a blocking call has paused for. Meanwhile it must [keep](Collectives::keep_scratch) its scratch memory.
    pub need: Option<Need>,
}

pub(crate) enum Need {
    Data(Missing),
    /// The caller must run this step of a user's operation.
    Work(UserWork),
}

impl Cursor {
    #[inline(always)]
    pub fn new(urgency: Urgency, pause: Option<Pause>) -> Self {
        Self { urgency, pause, need: None }
    }
}

/// The short message or the post that a call cannot go on without.
#[derive(Clone, Copy)]
pub(crate) struct Missing {
    pub peer: u32,
    pub(super) post: Option<(SlotCall, SlotId)>,
    /// All other ranks of this core have done their part.
    pub is_last_of_core: bool,
}

impl Missing {
    /// The next message from `peer`.
    #[inline(always)]
    pub fn message(peer: u32) -> Self {
        Self { peer, post: None, is_last_of_core: false }
    }
}

/// Where a call goes on from.
#[derive(Clone, Copy)]
pub(crate) struct Pause {
    signature: Signature,
    tag: u32,
    pub next: usize,
    slot_call: Option<SlotCall>,
}

impl Collectives {
    /// Does the steps that need not wait: from the first or, if this call has paused, from there. A refused call leaves
    /// no trace.
    #[inline(always)]
    pub fn begin(
        &mut self,
        messages: &mut Messages,
        site: Site,
        checked: &Checked,
        cursor: &mut Cursor,
    ) -> Result<Begun> {
        let (paused, urgency) = (cursor.pause, cursor.urgency);
        let (shape, [input, output], uneven) = match checked.form {
            Form::Planned { ref shape, buffers, uneven } => (shape, buffers, uneven),
            Form::Exchange { exchange, pattern } => {
                return self.begin_exchange(messages, site, checked, (exchange, pattern), cursor);
            }
        };
        let (own_program, scratch);
        let index = self.next_run();
        let (program, scale) = match uneven {
            None => self.plans.find(shape, site.group, &messages.peers.book),
            Some(lens) => {
                own_program = compile_uneven(*shape, output, lens, site.group)?;
                (&own_program, 1)
            }
        };
        let history = &mut self.histories.open[site.communicator];
        history.algorithm = program.algorithm;
        if checked.signature.is_empty() {
            // Programs leave out such calls on some ranks, so it sends nothing and takes no number.
            history.empty_call = checked.signature.as_empty_call();
            return Ok(Begun::Ended);
        }
        let mut buffers = [input, output, &NO_BUFFER, &NO_BUFFER];
        let has_scratch = program.scratch != [0; 2];
        if has_scratch {
            scratch = self.runs[index].scratch.buffers([program.scratch[0] * scale, program.scratch[1] * scale])?;
            (buffers[2], buffers[3]) = (&scratch[0], &scratch[1]);
        }
        let (pause, is_held) = match paused {
            Some(pause) => (pause, false),
            None => {
                let (signature, tag) = history.record(checked.signature, site.call);
                // A final barrier may be skipped, and would then never free its slots.
                let slot_call = match program.through_slots.is_some() && !signature.is_finalize() {
                    true => self.slots.begin(&mut history.slots, site.id, site.group, messages),
                    false => None,
                };
                let is_held = slot_call.is_some_and(|call| self.slots.holds_back(call, index));
                (Pause { signature, tag, next: 0, slot_call }, is_held)
            }
        };
        let Pause { signature, tag, next: first, slot_call } = pause;
        let program = slot_call.and(program.through_slots.as_ref()).unwrap_or(program);
        let slots = slot_call.map(|call| (&**self.slots.slots(call), call.number));
        let (reducer, peers, context) = (checked.reducer, &*site.group.peers, site.id | 1);
        let steps = Steps { buffers, reducer, scale, peers, context, tag, signature, is_exchange: false, slots };
        for (next, instruction) in (first..).zip(&program.instructions[first..]) {
            if is_held || !steps.try_now(&instruction.act, messages, urgency) {
                let (run, pause) = (&mut self.runs[index], Pause { next, ..pause });
                // A plan of the call's own would be made anew after each pause.
                if !is_held
                    && uneven.is_none()
                    && run.pause(&steps, program, checked.element_size, pause, cursor, messages)
                {
                    return Ok(Begun::Paused);
                }
                run.load(&steps, program, has_scratch);
                run.take_over(&steps, site.group, checked.element_size, next, &mut cursor.urgency);
                (run.slots, run.is_held) = (slot_call.map(|call| (self.slots.slots(call).clone(), call)), is_held);
                self.name_steps(index);
                return Ok(Begun::Loaded(index));
            }
        }
        if has_scratch {
            self.runs[index].scratch.trim();
        }
        if let Some(call) = slot_call {
            self.end_slot_call(call, context);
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
        cursor: &mut Cursor,
    ) -> Result<Begun> {
        let (paused, urgency) = (cursor.pause, &mut cursor.urgency);
        let (reducer, rank, index) = (checked.reducer, site.group.rank, self.next_run());
        if let Some(pattern) = pattern {
            self.runs[index].load_exchange(exchange, reducer.is_some(), rank);
            let signature = checked.signature.after(self.histories.open[site.communicator].empty_call);
            self.add_relay(index, pattern, signature, site.group, messages).inspect_err(|_| self.unload(index))?;
        }
        let pause @ Pause { signature, tag, next: first, .. } = paused.unwrap_or_else(|| {
            let (signature, tag) = self.histories.open[site.communicator].record(checked.signature, site.call);
            Pause { signature, tag, next: 0, slot_call: None }
        });
        let (peers, context, mut next, slots) = (&*site.group.peers, site.id | 1, 0, None);
        let steps =
            Steps { buffers: exchange, reducer, scale: 1, peers, context, tag, signature, is_exchange: true, slots };
        if pattern.is_none() {
            self.plans.note_direct_exchange(&messages.peers.book);
            let mut missing = None;
            if exchange.each_step(
                reducer.is_some(),
                rank,
                #[inline(always)]
                |act| {
                    let has_ended = next < first || steps.try_now(&act, messages, *urgency);
                    if has_ended {
                        next += 1
                    } else {
                        missing = steps.missing(&act, None).filter(|_| urgency.may_pause())
                    }
                    has_ended
                },
            ) {
                return Ok(Begun::Ended);
            } else if let Some(missing) = missing {
                let senders = exchange.receives.iter().map(|(from, _)| *from).filter(|&from| from != rank);
                let mut later = senders.skip_while(|&from| peers[from as usize] != missing.peer);
                let hears_from_all = exchange.receives.len().min(exchange.sends.len()) + 1 >= peers.len();
                let is_last_of_core =
                    hears_from_all && !later.any(|from| steps.lacks_from_own_core(from, None, messages));
                cursor.need = Some(Need::Data(Missing { is_last_of_core, ..missing }));
                cursor.pause = Some(Pause { next, ..pause });
                return Ok(Begun::Paused);
            }
            self.runs[index].load_exchange(exchange, reducer.is_some(), rank);
        }
        self.runs[index].is_held = false;
        self.runs[index].take_over(&steps, site.group, checked.element_size, next, urgency);
        self.name_steps(index);
        Ok(Begun::Loaded(index))
    }

    fn name_steps(&mut self, index: usize) {
        self.runs[index].first_name = self.named_steps;
        self.named_steps += self.runs[index].program().instructions.len() as u64;
    }

    /// The time of a call by the cost model, if it has a plan.
    pub fn estimate(&self, messages: &Messages, group: &Group, checked: &Checked) -> Option<Duration> {
        let Form::Planned { shape, .. } = &checked.form else { return None };
        Some(self.plans.estimate(shape, group, &messages.peers.book))
    }
}

impl<B: Buffers> Steps<'_, B> {
    /// What a step that could not be done lacks, if that is short and waiting for it holds up nothing.
    #[inline(always)]
    fn missing(&self, act: &Act, slot_call: Option<SlotCall>) -> Option<Missing> {
        let Act::Receive { from, len, may_spin: true, fetch, .. } = *act else { return None };
        let post = slot_call.zip(fetch.map(|fetch| self.slot(Some(from), fetch.slot).1));
        (len * self.scale <= MAX_INLINE).then_some(Missing { post, ..Missing::message(self.key(from).peer) })
    }
}

impl Run {
    /// Pauses a call whose next step cannot be done at once, if its caller knows what to do meanwhile.
    #[inline(never)]
    fn pause(
        &mut self,
        steps: &Steps<[&Buffer; 4]>,
        program: &Program,
        element_size: usize,
        mut pause: Pause,
        cursor: &mut Cursor,
        messages: &mut Messages,
    ) -> bool {
        let (rest, act) = (&program.instructions[pause.next..], &program.instructions[pause.next].act);
        if !cursor.urgency.may_pause() {
            cursor.pause = Some(pause);
            return cursor.urgency == Urgency::Pausing && program.can_pause_before(pause.next);
        } else if let Some(Reducer::Custom(_)) = steps.reducer
            && let Some(work) = self.user_steps.try_now(steps, act, element_size, messages)
        {
            (cursor.need, pause.next) = (Some(Need::Work(work)), pause.next + 1);
        } else {
            let Some(missing) = steps.missing(act, pause.slot_call) else { return false };
            let is_last_of_core =
                program.hears_from_all(steps.peers.len()) && steps.lacks_none_of_own_core(rest, messages);
            cursor.need = Some(Need::Data(Missing { is_last_of_core, ..missing }));
        }
        cursor.pause = Some(pause);
        true
    }

    #[inline(always)]
    fn load(&mut self, steps: &Steps<[&Buffer; 4]>, program: &Arc<Program>, has_scratch: bool) {
        if !Arc::ptr_eq(&self.planned, program) {
            self.planned = program.clone();
        }
        steps.buffers[..if has_scratch { 4 } else { 2 }].iter().for_each(|&it| self.operands.buffers.push(it.clone()));
    }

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
