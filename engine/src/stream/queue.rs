//! The queue of a stream, and the thread that empties it.
//!
//! One thread at a time runs a queue: its worker, or a caller that would otherwise only wait for the worker.
//! All others sleep.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use super::batch::Batch;
use super::lock;
use super::submit::between_groups;
use crate::{Error, ErrorKind, Result, spawn_unsignalled};

/// What a stream does in one step.
pub(super) enum Entry {
    Batch(Arc<Batch>),
    /// Work that needs no communicator. It is given the stream's failure so far.
    Local(Box<dyn FnOnce(Option<Error>) -> Result<()> + Send>),
}

#[derive(Default)]
struct Contents {
    entries: VecDeque<Entry>,
    pushed: u64,
    ended: u64,
    running: bool,
    closed: bool,
    /// The least value of `ended` for which a caller sleeps.
    awaited: Option<u64>,
    failure: Option<Error>,
    /// A caller has been told of the failure, so new work starts afresh.
    reported: bool,
}

impl Contents {
    fn outcome(&mut self) -> Result<()> {
        self.reported = self.failure.is_some();
        self.failure.clone().map_or(Ok(()), Err)
    }
}

#[derive(Default)]
struct Shared {
    state: Mutex<Contents>,
    for_worker: Condvar,
    for_callers: Condvar,
}

/// Work that runs one after the other. Clones are the same queue.
#[derive(Clone)]
pub struct Queue(Arc<Shared>);

impl PartialEq for Queue {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Queue {
    /// How many entries it has been given.
    pub fn position(&self) -> u64 {
        self.lock().pushed
    }

    /// Waits for all that is queued now. A failure is returned until more is queued after that.
    pub fn synchronize(&self) -> Result<()> {
        self.wait_for(self.position())
    }

    /// Waits for what had been queued at that [`Self::position`].
    pub fn wait_for(&self, position: u64) -> Result<()> {
        let mut state = self.lock();
        while state.ended < position {
            state = if state.running {
                state.awaited = Some(state.awaited.map_or(position, |other| other.min(position)));
                self.0.for_callers.wait(state).unwrap_or_else(PoisonError::into_inner)
            } else {
                self.run_until(state, position)
            };
        }
        state.outcome()
    }

    /// What [`Self::synchronize`] would return, or `None` if that would have to wait.
    pub fn query(&self) -> Option<Result<()>> {
        let mut state = self.lock();
        if state.ended == state.pushed {
            return Some(state.outcome());
        }
        drop(state);
        // A caller that polls may share its core with the worker.
        thread::yield_now();
        None
    }

    /// Queues work that needs no communicator, such as a copy. It must not panic, nor wait for this queue.
    pub fn enqueue(&self, work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        self.enqueue_entry(Entry::Local(Box::new(|_| work())))
    }

    pub(super) fn enqueue_entry(&self, entry: Entry) -> Result<()> {
        let must_wake = between_groups(|| (!self.is_closed()).then(|| self.push(entry)));
        if must_wake.ok_or_else(|| Error::new(ErrorKind::InvalidUsage, "the stream has been destroyed"))? {
            self.wake_worker();
        }
        Ok(())
    }

    pub(super) fn is_closed(&self) -> bool {
        self.lock().closed
    }

    /// True if the worker must be woken for it.
    pub(super) fn push(&self, entry: Entry) -> bool {
        let mut state = self.lock();
        if std::mem::take(&mut state.reported) {
            state.failure = None;
        }
        state.entries.push_back(entry);
        state.pushed += 1;
        !state.running && state.entries.len() == 1
    }

    pub(super) fn wake_worker(&self) {
        self.0.for_worker.notify_one();
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        lock(&self.0.state)
    }

    /// Runs entries until `position` of them have ended or none is left.
    fn run_until<'a>(&'a self, mut state: MutexGuard<'a, Contents>, position: u64) -> MutexGuard<'a, Contents> {
        state.running = true;
        while state.ended < position
            && let Some(entry) = state.entries.pop_front()
        {
            let failure = state.failure.clone();
            drop(state);
            let outcome = match entry {
                Entry::Batch(batch) => batch.arrive(),
                Entry::Local(work) => work(failure),
            };
            state = self.lock();
            state.ended += 1;
            if let Err(error) = outcome
                && (state.failure.is_none() || std::mem::take(&mut state.reported))
            {
                state.failure = Some(error);
            }
            if state.awaited.is_some_and(|awaited| awaited <= state.ended) {
                state.awaited = None;
                self.0.for_callers.notify_all();
            }
        }
        state.running = false;
        if !state.entries.is_empty() || state.closed {
            self.wake_worker();
        }
        state
    }

    fn work(&self) {
        let mut state = self.lock();
        loop {
            state = match (state.running, state.entries.is_empty()) {
                (false, false) => self.run_until(state, u64::MAX),
                (false, true) if state.closed => return,
                _ => self.0.for_worker.wait(state).unwrap_or_else(PoisonError::into_inner),
            };
        }
    }
}

/// Owns a queue's thread. Dropping it closes the queue and, except during a panic, waits for what is in it.
pub struct Worker {
    queue: Queue,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    /// Makes a queue and starts its thread.
    pub fn start() -> Result<Self> {
        let queue = Queue(Arc::default());
        let own = queue.clone();
        let thread = spawn_unsignalled("ringmesh-stream", move || own.work())
            .map_err(|error| Error::new(ErrorKind::System, format!("cannot start the thread of a stream: {error}")))?;
        Ok(Self { queue, thread: Some(thread) })
    }

    /// Its queue.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        between_groups(|| self.queue.lock().closed = true);
        self.queue.wake_worker();
        if let Some(thread) = self.thread.take().filter(|_| !thread::panicking()) {
            let _ = thread.join();
        }
    }
}
