//! Joining a job in the background, so that the caller can poll, give up, or join several ranks at once.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ringmesh_bootstrap::{Canceller, Ticket};

use crate::{Engine, Error, ErrorKind, Result, Settings, UniqueId, spawn_unsignalled};

/// A rank that has asked to join a job. Dropping it before that has ended cancels it.
pub struct PendingJoin(Arc<Joining>);

#[derive(Default)]
struct Joining {
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    /// Set while the rank waits for the others.
    canceller: Option<Canceller>,
    outcome: Option<Result<Engine>>,
}

impl PendingJoin {
    /// Starts [`Engine::join`] on a thread of its own.
    pub fn by_id(id: UniqueId, rank: u32, size: u32, settings: Settings) -> Result<Self> {
        Self::start(settings, move |settings| Ok(Ticket::from_id(&id, rank, size, settings)?))
    }

    /// Starts [`Engine::from_environment`] on a thread of its own.
    pub fn from_environment() -> Result<Self> {
        Self::start(Settings::from_environment()?, |settings| Ok(Ticket::from_environment(settings)?))
    }

    fn start(settings: Settings, ticket: impl FnOnce(&Settings) -> Result<Ticket> + Send + 'static) -> Result<Self> {
        let shared = Arc::new(Joining::default());
        let own = shared.clone();
        let join = move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| own.join(ticket(&settings)?, settings)));
            own.end(outcome.unwrap_or_else(|_| Err(Error::new(ErrorKind::System, "internal error while joining"))));
        };
        spawn_unsignalled("ringmesh-join", join)
            .map_err(|error| Error::new(ErrorKind::System, format!("cannot start a thread: {error}")))?;
        Ok(Self(shared))
    }

    /// The outcome, or `None` if there is none within `limit`.
    pub fn wait(&self, limit: Duration) -> Option<Result<Engine>> {
        let waited = self.0.ended.wait_timeout_while(self.0.lock(), limit, |state| state.outcome.is_none());
        waited.unwrap_or_else(PoisonError::into_inner).0.outcome.clone()
    }

    /// Fails the join at once, unless it has ended. The ranks that wait for this one fail too, and name it.
    pub fn cancel(&self) {
        if let Some(canceller) = self.0.end(Err(Self::cancelled())) {
            canceller.cancel();
        }
    }

    /// The outcome of a join that was cancelled.
    pub fn cancelled() -> Error {
        Error::new(ErrorKind::Aborted, "aborted before all ranks had joined")
    }
}

impl Drop for PendingJoin {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl Joining {
    fn join(&self, ticket: Ticket, settings: Settings) -> Result<Engine> {
        let canceller = ticket.canceller()?;
        match &mut *self.lock() {
            State { outcome: Some(_), .. } => return Err(PendingJoin::cancelled()),
            state => state.canceller = canceller,
        }
        Engine::with_ticket(ticket, settings)
    }

    /// The first outcome stays. Returns the canceller if this is the first.
    fn end(&self, outcome: Result<Engine>) -> Option<Canceller> {
        let mut state = self.lock();
        if state.outcome.is_none() {
            state.outcome = Some(outcome);
            self.ended.notify_all();
        }
        state.canceller.take()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
