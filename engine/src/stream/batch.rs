//! Calls that start together, once all their streams and communicators have got that far.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use super::concurrent::{Started, pipeline_of, run_pipelined};
use super::submit::Component;
use super::{Task, lock};
use crate::{Comm, Error, ErrorKind, Result, Turn};

#[derive(Default)]
struct Content {
    tasks: Vec<Task>,
    turns: Vec<(Comm, Turn)>,
}

pub(super) struct Batch {
    /// How many of its streams have yet to reach it.
    streams_to_come: AtomicUsize,
    content: Mutex<Content>,
    outcome: OnceLock<Result<()>>,
}

impl Batch {
    /// Takes a turn on each communicator. Each of the `streams` must then arrive.
    pub fn new(Component { comms, tasks, .. }: Component, streams: usize) -> Self {
        let turns = comms.into_iter().map(|comm| {
            let turn = comm.order().take_turn(tasks.iter().any(|task| task.is_on(&comm) && task.work.is_collective()));
            (comm, turn)
        });
        let turns = turns.collect();
        Self {
            streams_to_come: streams.into(),
            content: Mutex::new(Content { tasks, turns }),
            outcome: OnceLock::new(),
        }
    }

    /// Returns when the batch has ended. The last stream to arrive runs it.
    pub fn arrive(&self) -> Result<()> {
        // Pairs with itself: the last to arrive sees what the other streams have written.
        if self.streams_to_come.fetch_sub(1, Ordering::AcqRel) == 1 {
            let content = std::mem::take(&mut *lock(&self.content));
            self.outcome.get_or_init(|| content.run());
        }
        self.outcome.wait().clone()
    }
}

impl Content {
    fn run(self) -> Result<()> {
        let Self { tasks, turns } = self;
        turns.iter().for_each(|(comm, turn)| comm.order().begin(*turn));
        let outcome = if let Some(comm) = pipeline_of(&tasks) {
            // Only sends and receives can overtake these, and they pair with no collective.
            comm.order().started();
            catching_panics(&turns, || run_pipelined(comm, &tasks))
        } else {
            let started = catching_panics(&turns, || Ok(Started::start(&tasks)));
            turns.iter().for_each(|(comm, _)| comm.order().started());
            started.and_then(|started| catching_panics(&turns, || started.finish()))
        };
        // Dropping what is kept may finalize a rank, which the turn must not hold up.
        let kept: Vec<_> = tasks.into_iter().filter_map(|task| task.keep).collect();
        turns.into_iter().for_each(|(comm, turn)| comm.order().ended(turn));
        drop(kept);
        outcome
    }
}

/// After a panic, buffers must still be let go of, and those who wait must still be woken.
fn catching_panics<T>(turns: &[(Comm, Turn)], step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|_| {
        let error = Error::new(ErrorKind::Aborted, "a call of a group or on a stream panicked");
        turns.iter().for_each(|(comm, _)| comm.revoke(error.clone()));
        Err(error)
    })
}
