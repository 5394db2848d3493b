//! Many collectives of one communicator in a row, each sending while the earlier ones' messages are on their way.
//!
//! The messages are those of lone calls, so the other ranks may group the same calls in any way.

use std::collections::VecDeque;

use super::Comm;
use crate::collective::{Begun, Checked, Cursor, Pause, SLOT_WINDOW, Urgency};
use crate::progress::{Entered, State};
use crate::{Call, Collective, Error, Request, Result};

/// How many calls send before the first of them receives. Their messages fit a link's ring and a core's first cache.
/// With slots it is as many as can use those at once.
const DEPTH: usize = 32;

enum Started {
    Paused(Option<Pause>),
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
        let (mut state, mut started) = (
            self.engine().shared.enter(first),
            VecDeque::with_capacity(calls.size_hint().1.unwrap_or(DEPTH).min(DEPTH)),
        );
        let in_call = |error: Error, call| error.in_call(call, self.engine().rank());
        let blocking = Urgency::Blocking { polls: self.engine().shared.polls, may_pause: false };
        while calls.peek().is_some() || !started.is_empty() {
            let depth = if state.collectives.has_slots(self.0.slot) { SLOT_WINDOW as usize } else { DEPTH };
            for (index, (call, collective)) in calls.by_ref().take(depth.saturating_sub(started.len())) {
                let begun = self.check(collective).and_then(|checked| {
                    self.go_on(&mut state, call, &checked, None, Urgency::Pausing).map(|begun| (checked, begun))
                });
                match begun {
                    Ok((checked, begun)) => started.push_back((index, call, checked, begun)),
                    Err(error) => failed(index, in_call(error, call)),
                }
            }
            state.follow_up();
            // Half at a time, so that over TCP the messages of the next half leave in one write.
            let half = started.len().min(depth / 2);
            for &(index, call, ref checked, ref begun) in started.range(..half) {
                let resumed = match *begun {
                    Started::Paused(pause) => self.go_on(&mut state, call, checked, pause, blocking),
                    Started::Running(request) => Ok(Started::Running(request)),
                };
                let outcome = match resumed {
                    Ok(Started::Running(request)) if request != Request::COMPLETE => {
                        state.wait(call, request).map(drop)
                    }
                    resumed => resumed.map(drop).map_err(|error| in_call(error, call)),
                };
                outcome.unwrap_or_else(|error| failed(index, error));
            }
            started.drain(..half);
        }
        state.messages.flush();
    }

    #[inline(always)]
    fn go_on(
        &self,
        state: &mut Entered,
        call: Call,
        checked: &Checked,
        paused: Option<Pause>,
        urgency: Urgency,
    ) -> Result<Started> {
        let State { collectives, messages, .. } = &mut **state;
        // The lock is released in a wait, and whoever fails the communicator then may free the buffers.
        messages.communicators[self.0.slot].error().cloned().map_or(Ok(()), Err)?;
        let mut cursor = Cursor::new(urgency, paused);
        Ok(match collectives.begin(messages, self.site(call), checked, &mut cursor)? {
            Begun::Ended => Started::Running(Request::COMPLETE),
            Begun::Paused => Started::Paused(cursor.pause),
            Begun::Loaded(run) => {
                let urgency = if urgency == Urgency::Pausing { Urgency::WAITING } else { cursor.urgency };
                Started::Running(collectives.launch(run, messages, urgency))
            }
        })
    }
}
