//! The steps that a user's own operation does.
//!
//! The user's code runs outside the engine's lock, and only on a thread that has called. It works on copies, so a
//! failure meanwhile can still let go of the call's buffers at once.

use std::collections::VecDeque;
use std::sync::Arc;

use ringmesh_collectives::FloatMode;
use ringmesh_transport::MAX_INLINE;

use super::Collectives;
use super::program::{Act, Part};
use super::steps::{Buffers, Steps};
use crate::data::{Aligned, CopySink, View};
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
    fn spare(&mut self, len: usize) -> Aligned {
        let mut memory = self.spares.pop().unwrap_or_default();
        memory.resize(len);
        memory
    }

    /// A buffer for the message of a step.
    pub fn stage(&mut self, step: u32, len: usize) -> Buffer {
        let mut memory = self.spare(len);
        let buffer = memory.as_buffer();
        self.staged.push((step, memory));
        buffer
    }

    /// The work of a step that a blocking call has come to, if all its operands are here.
    #[inline(never)]
    pub fn try_now<B: Buffers>(
        &mut self,
        steps: &Steps<B>,
        act: &Act,
        size: usize,
        on: &mut Messages,
    ) -> Option<UserWork> {
        let message = match *act {
            Act::Reduce { .. } => None,
            Act::Receive { from, into, len, folding: Some(_), fetch, .. } if len * steps.scale <= MAX_INLINE => {
                let origin = steps.origin(on, (from, fetch), into, len * steps.scale, 0)?;
                let mut message = self.spare(len * steps.scale);
                origin.drain(&mut CopySink(View::of_mut(message.bytes())));
                Some(message)
            }
            _ => return None,
        };
        self.work(steps, act, message, size)
    }

    fn work<B: Buffers>(
        &mut self,
        steps: &Steps<B>,
        act: &Act,
        message: Option<Aligned>,
        element_size: usize,
    ) -> Option<UserWork> {
        let Some(Reducer::Custom(op)) = steps.reducer else { return None };
        let mut copy_of = |part: Part| {
            let mut copy = self.spare(steps.view(part).len());
            steps.view(part).read(0, copy.bytes());
            copy
        };
        let (operands, into) = match (*act, message) {
            (Act::Reduce { left, right, into }, _) => ([copy_of(left), copy_of(right)], into),
            (Act::Receive { into, folding: Some(folding), .. }, Some(message)) => match folding.incoming_left {
                true => ([message, copy_of(folding.with)], into),
                false => ([copy_of(folding.with), message], into),
            },
            _ => unreachable!("only reductions are left to a user's operation"),
        };
        let (op, into, communicator) = (op.clone(), steps.buffer(into), steps.context & !1);
        Some(UserWork { op, element_size, operands, into, communicator, of_run: None })
    }

    /// Stores the result. The call still holds the operation, so this runs none of the user's code.
    fn finish(&mut self, UserWork { operands: [left, mut right], into, .. }: UserWork) {
        into.view().write(0, right.bytes());
        if self.spares.len() < SPARES && right.bytes().len() <= LONGEST_CALL {
            self.spares.push(left);
            self.spares.push(right);
        }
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
    operands: [Aligned; 2],
    into: Buffer,
    /// The id of its communicator.
    pub communicator: u64,
    /// The index of its run, the step, and the mode of the thread that made the call. A paused call has none.
    of_run: Option<(usize, u32, FloatMode)>,
}

impl UserWork {
    pub fn run(&mut self) {
        let _mode = self.of_run.map(|(.., mode)| mode.enter());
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
    pub(super) fn note_user_steps(&mut self, index: usize) {
        if !self.runs[index].user_steps.due.is_empty() && !self.awaiting_user.contains(&(index as u32)) {
            self.awaiting_user.push_back(index as u32);
        }
    }

    #[inline(always)]
    pub fn has_user_work(&self) -> bool {
        !self.awaiting_user.is_empty()
    }

    /// The requests of the runs that only a caller can take further.
    pub fn awaiting_user(&self) -> impl Iterator<Item = Request> {
        self.awaiting_user.iter().filter_map(|&index| self.runs[index as usize].request)
    }

    /// The next step that is due. It must go to [`Self::finish_user_work`].
    pub fn take_user_work(&mut self) -> Option<UserWork> {
        let index = self.awaiting_user.pop_front()? as usize;
        let run = &mut self.runs[index];
        let step = run.user_steps.due.pop_front()?;
        let mut steps = std::mem::take(&mut run.user_steps);
        let staged =
            steps.staged.iter().position(|staged| staged.0 == step).map(|place| steps.staged.swap_remove(place).1);
        let work = steps.work(&run.steps(), &run.program().instructions[step as usize].act, staged, run.element_size);
        let work = work.map(|work| UserWork { of_run: Some((index, step, steps.float_mode)), ..work });
        steps.running += usize::from(work.is_some());
        run.user_steps = steps;
        self.note_user_steps(index);
        work
    }

    /// Whether a user's operation is running for any collective.
    pub fn is_in_user_op(&self) -> bool {
        self.runs.iter().any(|run| run.user_steps.running > 0)
    }

    /// A paused call must have given back its scratch memory, and its communicator must not have failed.
    pub fn finish_user_work(&mut self, work: UserWork, messages: &mut Messages) {
        let Some((index, step, _)) = work.of_run else {
            let index = self.next_run();
            return self.runs[index].user_steps.finish(work);
        };
        let run = &mut self.runs[index];
        run.user_steps.running -= 1;
        if run.failure.is_none() {
            run.user_steps.finish(work);
            run.end_step(step);
            self.mark_ready(index);
        } else if run.user_steps.running == 0 {
            drop(work);
            self.end(index, messages);
        }
    }
}
