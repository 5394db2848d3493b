//! The table of runs: starting them, going on as their steps end, and failing them.

use ringmesh_collectives::FloatMode;

use super::Collectives;
use super::program::Act;
use super::run::{Run, Urgency, split_token};
use super::signature::{CHECKS, Signature};
use crate::membership::Group;
use crate::message::{ChildEnded, Key, Messages, Transfer};
use crate::request::Owner;
use crate::{Error, Reducer, Request};

/// A rank with more runs than this has other work than to spin for one.
const MOST_SEARCHED: usize = 4;

impl Collectives {
    /// The index of the run that [`Self::launch`] will start.
    #[inline(always)]
    pub(super) fn next_run(&mut self) -> usize {
        if self.idle.is_empty() {
            self.add_run();
        }
        self.idle[self.idle.len() - 1] as usize
    }

    #[cold]
    fn add_run(&mut self) {
        let mut run = Run { index: self.runs.len() as u32, ..Run::default() };
        run.in_flight.reserve(32);
        self.idle.push(run.index);
        self.runs.push(run);
        self.ready.reserve(self.runs.len());
    }

    /// Takes the run that has been loaded as far as it goes.
    #[inline(always)]
    pub fn launch(&mut self, index: usize, messages: &mut Messages, urgency: Urgency) -> Request {
        let run = &mut self.runs[index];
        if run.advance(messages, urgency) {
            self.unload(index);
            return Request::COMPLETE;
        }
        self.idle.pop();
        let key = Key { context: run.context, peer: messages.peers.own(), tag: run.tag };
        let request = messages.begin(key, Owner::Caller, || Transfer::None);
        run.request = Some(request);
        if run.operands.is_custom() {
            run.user_steps.float_mode = FloatMode::current();
        }
        self.note_user_steps(index);
        self.note_fetching(index);
        request
    }

    #[inline(always)]
    pub(super) fn unload(&mut self, index: usize) {
        let run = &mut self.runs[index];
        run.operands.buffers.clear();
        run.relay = None;
        run.scratch.trim();
        if let Some(custom @ Reducer::Custom(_)) = run.operands.reducer.take() {
            self.to_drop.push(custom);
        }
        if let (Some((_, call)), context) = (run.slots.take(), run.context) {
            self.end_slot_call(call, context);
        }
    }

    /// Ends a run that had to wait.
    pub(super) fn end(&mut self, index: usize, messages: &mut Messages) {
        self.unload(index);
        self.idle.push(index as u32);
        let run = &mut self.runs[index];
        if let Some(request) = run.request.take() {
            messages.finish(request, run.failure.take());
        }
    }

    #[inline]
    pub(super) fn mark_ready(&mut self, index: usize) {
        if !std::mem::replace(&mut self.runs[index].listed_as_ready, true) {
            self.ready.push_back(index as u32);
        }
    }

    /// Whether [`Self::advance`] has anything to do.
    #[inline(always)]
    pub fn has_work(&self, messages: &Messages) -> bool {
        !messages.children_ended.is_empty() || !self.ready.is_empty() || self.has_new_post()
    }

    /// Goes on with the runs of which a step has ended. A flush must follow.
    pub fn advance(&mut self, messages: &mut Messages) {
        while self.has_work(messages) {
            while let Some(ended) = messages.children_ended.pop() {
                self.step_ended(ended, messages);
            }
            self.poll_slots();
            // The end of one run may add another.
            while let Some(index) = self.ready.pop_front().map(|index| index as usize) {
                self.runs[index].listed_as_ready = false;
                messages.changes += 1;
                if self.runs[index].advance(messages, Urgency::WAITING) {
                    self.end(index, messages);
                } else {
                    self.note_user_steps(index);
                    self.note_fetching(index);
                }
            }
        }
    }

    #[inline]
    fn step_ended(&mut self, ChildEnded { token, received }: ChildEnded, messages: &Messages) {
        let (index, step) = split_token(token);
        let run = &self.runs[index as usize];
        if let (Some((theirs, len)), Act::Receive { into, len: expected, folding, .. }) =
            (received, &run.program().instructions[step as usize].act)
        {
            let is_exact =
                len == expected * run.operands.scale && (!CHECKS || run.steps().signature_of(*into).0 == theirs);
            let is_for_user = folding.is_some() && run.operands.is_custom();
            if !is_exact && !self.tolerates(index as usize, step, Signature(theirs), len, messages) {
                // The step stays in flight until the communicator is revoked.
                return;
            }
            if is_for_user {
                self.runs[index as usize].user_steps.due.push_back(step);
                return self.note_user_steps(index as usize);
            }
        }
        self.runs[index as usize].end_step(step);
        self.mark_ready(index as usize);
    }

    /// Fails the runs that `doomed` picks by the id and the group of their communicator.
    pub fn fail_where(&mut self, messages: &mut Messages, error: &Error, doomed: impl Fn(u64, &Group) -> bool) {
        let is_picked =
            |run: &&Run| run.request.is_some() && run.failure.is_none() && doomed(run.context & !1, &run.group);
        let (picked, mut contexts): (Vec<u32>, Vec<u64>) =
            self.runs.iter().filter(is_picked).map(|run| (run.index, run.context)).unzip();
        contexts.sort_unstable();
        messages.fail_where(error, |key| contexts.binary_search(&key.context).is_ok());
        let is_spared = |index: &u32| picked.binary_search(index).is_err();
        messages.children_ended.retain(|ended| is_spared(&split_token(ended.token).0));
        self.awaiting_user.retain(is_spared);
        for index in picked.iter().map(|&index| index as usize) {
            let run = &mut self.runs[index];
            run.in_flight.clear();
            (run.fetch, run.failure) = (None, Some(error.clone()));
            if run.user_steps.abandon() {
                self.end(index, messages);
            }
        }
        // The end of one may have released another.
        self.ready.retain(is_spared);
        picked.iter().for_each(|&index| self.runs[index as usize].listed_as_ready = false);
    }

    /// Whether `request` is a collective for which all other ranks of this core have done their part.
    pub fn is_last_of_core(&self, request: Request, messages: &Messages) -> bool {
        self.runs.iter().take(MOST_SEARCHED).find(|run| run.request == Some(request)).is_some_and(|run| {
            run.program().hears_from_all(run.group.size())
                && run.steps().lacks_none_of_own_core(&run.program().instructions[run.next as usize..], messages)
        })
    }

    /// Keeps the scratch memory of a call that has paused from any other, until [`Self::give_back_scratch`].
    #[inline]
    pub fn keep_scratch(&mut self) -> Option<u32> {
        self.idle.pop()
    }

    #[inline]
    pub fn give_back_scratch(&mut self, kept: Option<u32>) {
        self.idle.extend(kept);
    }

    /// The id of the communicator whose final barrier is in progress.
    pub fn in_final_barrier(&self) -> Option<u64> {
        self.runs.iter().find(|run| run.request.is_some() && run.signature.is_finalize()).map(|run| run.context & !1)
    }

    /// The arguments in words of the collective that `request` names, if it names one.
    pub fn describe(&self, request: Request) -> Option<String> {
        self.runs.iter().find(|run| run.request == Some(request)).map(|run| run.signature.arguments())
    }
}
