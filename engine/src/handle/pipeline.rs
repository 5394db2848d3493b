//! Many collectives of one communicator in a row, each sending while the earlier ones' messages are on their way.
//!
//! The messages are those of lone calls, so the other ranks may group the same calls in any way.

use std::collections::VecDeque;

use super::Comm;
use crate::collective::Urgency;
use crate::progress::{Entered, State};
use crate::{Call, Collective, Error, Request, Result};

/// How many calls send before the first of them receives. Their messages fit a link's ring and a core's first cache.
const DEPTH: usize = 32;

enum Started {
    /// The slot of a run that has paused before its first receive.
    Paused(usize),
    Running(Request),
}

impl Comm {
    /// Does all `calls`, and tells `failed` the index of each that fails. None may have a user's operation, and their
    /// turn must have come.
    pub(crate) fn pipeline<'a>(
        &self,
        calls: impl Iterator<Item = (Call, &'a Collective)>,
        mut failed: impl FnMut(usize, Error),
    ) {
        let mut calls = calls.enumerate().peekable();
        let Some(&(_, (first, _))) = calls.peek() else { return };
        let (mut state, mut started) = (self.engine().shared.enter(first), VecDeque::with_capacity(DEPTH));
        let in_call = |error: Error, call| error.in_call(call, self.engine().rank());
        while calls.peek().is_some() || !started.is_empty() {
            for (index, (call, collective)) in calls.by_ref().take(DEPTH - started.len()) {
                match self.send_ahead(&mut state, call, collective) {
                    Ok(run) => started.push_back((index, call, run)),
                    Err(error) => failed(index, in_call(error, call)),
                }
            }
            state.follow_up();
            // Half at a time, so that over TCP the messages of the next half leave in one write.
            for (index, call, run) in started.drain(..started.len().min(DEPTH / 2)) {
                let outcome = match self.resume(&mut state, run) {
                    Ok(Request::COMPLETE) => Ok(()),
                    Ok(request) => state.wait(call, request).map(drop),
                    Err(error) => Err(in_call(error, call)),
                };
                outcome.unwrap_or_else(|error| failed(index, error));
            }
        }
        state.messages.flush();
    }

    #[inline(always)]
    fn send_ahead(&self, state: &mut Entered, call: Call, collective: &Collective) -> Result<Started> {
        let State { collectives, messages, .. } = &mut **state;
        messages.communicators[self.0.slot].error().cloned().map_or(Ok(()), Err)?;
        let run = collectives.begin(messages, self.site(call), &self.check(collective)?, &mut Urgency::Pausing)?;
        let Some(slot) = run else { return Ok(Started::Running(Request::COMPLETE)) };
        Ok(collectives.launch_and_pause(slot, messages).map_or(Started::Paused(slot), Started::Running))
    }

    #[inline(always)]
    fn resume(&self, state: &mut Entered, run: Started) -> Result<Request> {
        let State { collectives, messages, .. } = &mut **state;
        match (run, messages.communicators[self.0.slot].error()) {
            (Started::Running(request), _) => Ok(request),
            // The lock was released in a wait, and whoever failed the communicator may have freed the buffers.
            (Started::Paused(slot), Some(error)) => {
                collectives.discard(slot);
                Err(error.clone())
            }
            (Started::Paused(slot), None) => {
                Ok(collectives.resume(slot, messages, Urgency::Blocking { polls: self.engine().shared.polls }))
            }
        }
    }
}
