//! Starting and running collectives.

use std::panic::resume_unwind;
use std::time::Duration;

use ringmesh_collectives::Algorithm;

use super::Comm;
use crate::collective::{Begun, Checked, Cursor, Need, Site, Urgency, UserWork};
use crate::progress::{Entered, IS_EXTRA_CALLER, State};
use crate::{Call, Collective, Error, ErrorKind, Reducer, Request, Result};

impl Comm {
    /// Does a collective.
    #[inline]
    pub fn run(&self, call: Call, collective: &Collective) -> Result<()> {
        // In a pause the caller may have to run a user's operation.
        let may_pause = !matches!(collective.reducer(), Some(Reducer::Custom(_))) || !IS_EXTRA_CALLER.get();
        let urgency = Urgency::Blocking { polls: self.engine().shared.polls, may_pause };
        self.begin_collective(call, collective, urgency).map(drop)
    }

    /// Starts a collective.
    #[inline]
    pub fn start(&self, call: Call, collective: &Collective) -> Result<Request> {
        self.begin_collective(call, collective, Urgency::Nonblocking)
    }

    #[inline(always)]
    pub(super) fn check<'a>(&self, collective: &'a Collective) -> Result<Checked<'a>> {
        Checked::of(collective, &self.0.group, self.engine().settings().strict)
    }

    #[inline(always)]
    pub(super) fn site(&self, call: Call) -> Site<'_> {
        Site { call, communicator: self.0.slot, id: self.id(), group: &self.0.group }
    }

    fn begin_collective(&self, call: Call, collective: &Collective, urgency: Urgency) -> Result<Request> {
        let in_call = |error: Error| error.in_call(call, self.engine().rank());
        let checked = self.check(collective).map_err(in_call)?;
        let mut state = self.enter_for(call, true)?;
        if let Some(other) = *state.collectives.blocked_in(self.0.slot) {
            return Err(self.refuse_second_thread(&mut state, call, other));
        }
        let (State { collectives, messages, .. }, mut cursor) = (&mut *state, Cursor::new(urgency, None));
        // Where ranks share cores most calls pause, and a second copy of the steps would only be more code to fetch.
        let attempt = match self.engine().shared.yields_inline {
            true => None,
            false => Some(collectives.begin(messages, self.site(call), &checked, &mut cursor).map_err(in_call)?),
        };
        let request = match attempt {
            Some(Begun::Ended) => Request::COMPLETE,
            Some(Begun::Loaded(run)) => collectives.launch(run, messages, cursor.urgency),
            Some(Begun::Paused) | None => self.resume(&mut state, call, &checked, cursor).map_err(in_call)?,
        };
        let State { collectives, messages, .. } = &mut *state;
        match (request, urgency) {
            (request, Urgency::Nonblocking) if collectives.has_work(messages) => {
                state.follow_up();
                Ok(request)
            }
            (request, Urgency::Nonblocking) => Ok(request),
            (Request::COMPLETE, _) => {
                messages.flush();
                if collectives.has_work(messages) {
                    state.follow_up();
                }
                Ok(Request::COMPLETE)
            }
            (request, _) => {
                *collectives.blocked_in(self.0.slot) = Some(call.name);
                let outcome = state.wait(call, request);
                *state.collectives.blocked_in(self.0.slot) = None;
                outcome.map(|_| Request::COMPLETE)
            }
        }
    }

    /// Takes a call through its pauses, until it has ended or has a request.
    #[inline(never)]
    fn resume(&self, state: &mut Entered, call: Call, checked: &Checked, mut cursor: Cursor) -> Result<Request> {
        let (mut step, mut tries) = (None, 0);
        loop {
            let before = std::mem::replace(&mut step, cursor.pause.map(|pause| pause.next));
            tries = if step == before { tries + 1 } else { 0 };
            match cursor.need.take() {
                Some(Need::Data(missing))
                    if !self.while_paused(state, call, |state| state.wait_inline(&missing, tries))? =>
                {
                    cursor.urgency = Urgency::WAITING;
                }
                Some(Need::Work(work)) => self.run_user_step(state, call, work)?,
                _ => {}
            }
            let State { collectives, messages, .. } = &mut **state;
            match collectives.begin(messages, self.site(call), checked, &mut cursor)? {
                Begun::Ended => return Ok(Request::COMPLETE),
                Begun::Loaded(run) => return Ok(collectives.launch(run, messages, cursor.urgency)),
                Begun::Paused => {}
            }
        }
    }

    /// Does `work`, which may release the lock, for a collective that has paused.
    #[inline(always)]
    fn while_paused<T>(&self, state: &mut Entered, call: Call, work: impl FnOnce(&mut Entered) -> T) -> Result<T> {
        let scratch = state.collectives.keep_scratch();
        *state.collectives.blocked_in(self.0.slot) = Some(call.name);
        let outcome = work(state);
        *state.collectives.blocked_in(self.0.slot) = None;
        state.collectives.give_back_scratch(scratch);
        // Whoever has failed the communicator meanwhile may have freed the buffers.
        state.messages.communicators[self.0.slot].error().cloned().map_or(Ok(outcome), Err)
    }

    #[inline(never)]
    fn run_user_step(&self, state: &mut Entered, call: Call, mut work: UserWork) -> Result<()> {
        let mut panic = None;
        let outcome = self.while_paused(state, call, |state| panic = state.run_user_work(&mut work).err());
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
        let State { collectives, messages, .. } = &mut **state;
        outcome.map(|()| collectives.finish_user_work(work, messages))
    }

    /// Ranks pair collectives by their order, and these two have none. So the earlier one cannot be trusted either.
    #[cold]
    fn refuse_second_thread(&self, state: &mut State, call: Call, other: &str) -> Error {
        let rank = self.engine().rank();
        let text = format!(
            "two threads of rank {rank} are in a collective on one communicator at once, {other} and {}: give each \
             thread a duplicate of the communicator",
            call.name
        );
        let error = Error::new(ErrorKind::InvalidUsage, text);
        state.revoke(self.id(), error.clone(), true);
        error.in_call(call, rank)
    }

    /// How long the cost model expects a collective to take. `None` for an exchange, which has no plan.
    pub fn estimate(&self, collective: &Collective) -> Result<Option<Duration>> {
        let (checked, state) = (self.check(collective)?, self.engine().shared.enter_quietly());
        Ok(state.collectives.estimate(&state.messages, &self.0.group, &checked))
    }

    /// The algorithm of the latest collective that had one count for all ranks.
    pub fn latest_algorithm(&self) -> Option<Algorithm> {
        self.engine().shared.enter_quietly().collectives.latest_algorithm(self.0.slot)
    }

    /// Does [`Collective::FinalBarrier`]. It ends early once a rank is known to have exited with 0 without finalizing.
    pub fn final_barrier(&self, call: Call) -> Result<()> {
        let request = self.start(call, &Collective::FinalBarrier)?;
        let mut state = self.engine().shared.enter(call);
        if state.coordinator.skips_final_barrier {
            state.skip_final_barrier();
        }
        let outcome = state.wait(call, request);
        let is_healthy = state.messages.communicators[self.0.slot].error().is_none();
        if state.coordinator.skips_final_barrier && is_healthy { Ok(()) } else { outcome.map(drop) }
    }

    /// For a rank that finalizes without [`Collective::FinalBarrier`]: has the coordinator fail the job if another rank
    /// does more collectives here, even ones in which it only sends. This sends nothing.
    pub fn end_collectives(&self, call: Call) {
        self.engine().shared.enter_quietly().collectives.record_end(self.0.slot, call);
    }
}
