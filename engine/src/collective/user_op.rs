//! The steps that a user's own operation does.
//!
//! The user's code runs outside the engine's lock, and only on a thread that has called. It works on copies, so a
//! failure meanwhile can still let go of the call's buffers at once.

use std::collections::VecDeque;
use std::sync::Arc;

use ringmesh_collectives::FloatMode;

use super::Collectives;
use super::program::{Act, Part};
use crate::data::Aligned;
use crate::message::Messages;
use crate::{Buffer, CustomOp, Reducer, Request};

/// The most bytes that one call of the user's function gets, unless an element is longer.
const LONGEST_CALL: usize = 1 << 20;
/// How many blocks of memory a run keeps for its next steps.
const SPARES: usize = 4;

/// Those of one run.
#[derive(Default)]
pub(super) struct UserSteps {
    /// The steps whose operands are all here.
    pub due: VecDeque<u32>,
    /// The messages that are to be reduced, by step.
    staged: Vec<(u32, Aligned)>,
    spares: Vec<Aligned>,
    running: usize,
    /// That of the thread that made the call. Another may run its steps.
    pub float_mode: FloatMode,
}

impl UserSteps {
    /// A buffer for the message of a step.
    pub fn stage(&mut self, step: u32, len: usize) -> Buffer {
        let mut memory = self.spares.pop().unwrap_or_default();
        memory.resize(len);
        let buffer = memory.as_buffer();
        self.staged.push((step, memory));
        buffer
    }

    /// For a run whose receives have failed. True if no step is running.
    pub fn abandon(&mut self) -> bool {
        self.due.clear();
        self.staged.clear();
        self.running == 0
    }
}

/// One step, apart from the engine.
pub(crate) struct UserWork {
    op: Arc<dyn CustomOp>,
    element_size: usize,
    float_mode: FloatMode,
    operands: [Aligned; 2],
    into: Part,
    slot: usize,
    step: u32,
}

impl UserWork {
    pub fn run(&mut self) {
        let _mode = self.float_mode.enter();
        let ([left, right], chunk) =
            (&mut self.operands, (LONGEST_CALL / self.element_size).max(1) * self.element_size);
        left.bytes()
            .chunks(chunk)
            .zip(right.bytes().chunks_mut(chunk))
            .for_each(|(left, right)| self.op.apply(left, right));
    }
}

impl Collectives {
    #[inline(always)]
    pub(super) fn note_user_steps(&mut self, slot: usize) {
        if !self.runs[slot].user_steps.due.is_empty() && !self.awaiting_user.contains(&(slot as u32)) {
            self.awaiting_user.push_back(slot as u32);
        }
    }

    #[inline(always)]
    pub fn has_user_work(&self) -> bool {
        !self.awaiting_user.is_empty()
    }

    /// The requests of the runs that only a caller can take further.
    pub fn awaiting_user(&self) -> impl Iterator<Item = Request> {
        self.awaiting_user.iter().filter_map(|&slot| self.runs[slot as usize].request)
    }

    /// The next step that is due. It must go to [`Self::finish_user_work`].
    pub fn take_user_work(&mut self) -> Option<UserWork> {
        let slot = self.awaiting_user.pop_front()? as usize;
        let run = &mut self.runs[slot];
        let step = run.user_steps.due.pop_front()?;
        let (act, steps) = (run.program().instructions[step as usize].act, &mut run.user_steps);
        let Some(Reducer::Custom(op)) = &run.operands.reducer else { return None };
        let staged =
            steps.staged.iter().position(|staged| staged.0 == step).map(|place| steps.staged.swap_remove(place).1);
        let mut copy_of = |part: Part| {
            let (mut copy, view) = (steps.spares.pop().unwrap_or_default(), run.operands.view(part));
            view.read(0, copy.resize(view.len()));
            copy
        };
        let (operands, into) = match (act, staged) {
            (Act::Reduce { left, right, into }, _) => ([copy_of(left), copy_of(right)], into),
            (Act::Receive { into, folding: Some(folding), .. }, Some(message)) => match folding.incoming_left {
                true => ([message, copy_of(folding.with)], into),
                false => ([copy_of(folding.with), message], into),
            },
            _ => unreachable!("only reductions are left to a user's operation"),
        };
        steps.running += 1;
        let (element_size, float_mode) = (run.element_size, steps.float_mode);
        let work = UserWork { op: op.clone(), element_size, float_mode, operands, into, slot, step };
        self.note_user_steps(slot);
        Some(work)
    }

    /// Whether a user's operation is running for any collective.
    pub fn is_in_user_op(&self) -> bool {
        self.runs.iter().any(|run| run.user_steps.running > 0)
    }

    /// The id of the communicator that a step belongs to.
    pub fn communicator_of(&self, work: &UserWork) -> u64 {
        self.runs[work.slot].context & !1
    }

    pub fn finish_user_work(
        &mut self,
        UserWork { op, operands: [left, mut right], into, slot, step, .. }: UserWork,
        messages: &mut Messages,
    ) {
        // The run still holds the operation, so this runs none of the user's code.
        drop(op);
        let run = &mut self.runs[slot];
        run.user_steps.running -= 1;
        if run.failure.is_none() {
            run.operands.view(into).write(0, right.bytes());
            if run.user_steps.spares.len() < SPARES && right.bytes().len() <= LONGEST_CALL {
                run.user_steps.spares.extend([left, right]);
            }
            run.end_step(step);
            self.mark_ready(slot);
        } else if run.user_steps.running == 0 {
            self.end(slot, messages);
        }
    }
}
