//! Runs calls concurrently on one thread, though they may belong to several ranks.
//!
//! All are started before any is waited for. Short messages to one peer then leave in one write, which fuses small
//! reductions without touching the order of any sum.

use std::time::{Duration, Instant};

use super::Task;
use crate::{Comm, Engine, Error, Request, Result, Status};

/// How long one thread polls several ranks in turn without seeing a call end. Waking their progress threads costs
/// about a tenth of this, and lets long transfers use several cores.
const POLL_TIME: Duration = Duration::from_micros(200);

/// The calls of one rank that have not been seen to end, the earliest last.
struct Pending<'a> {
    engine: &'a Engine,
    calls: Vec<(&'a Task, Request)>,
}

/// Calls that have been started.
pub(super) struct Started<'a> {
    ranks: Vec<Pending<'a>>,
    failure: Failure,
}

/// The first failure.
struct Failure(Option<Error>);

impl Failure {
    fn note(&mut self, task: &Task, outcome: Result<Status>) {
        if let Err(error) = outcome.and_then(|status| task.work.check(&task.comm, task.call, status)) {
            if task.queue.is_some() {
                task.comm.order().note_failure(&error);
            }
            self.0.get_or_insert(error);
        }
    }
}

/// The communicator, if all tasks are plain collectives of one. They can then be waited for in order, since all its ranks
/// start them in that order.
pub(super) fn pipeline_of(tasks: &[Task]) -> Option<&Comm> {
    let comm = &tasks.first()?.comm;
    tasks.iter().all(|task| task.is_on(comm) && task.work.as_builtin_collective().is_some()).then_some(comm)
}

/// Runs the tasks for which [`pipeline_of`] gave `comm`.
pub(super) fn run_pipelined(comm: &Comm, tasks: &[Task]) -> Result<()> {
    let mut failure = Failure(None);
    let calls = tasks.iter().filter_map(|task| Some((task.call, task.work.as_builtin_collective()?)));
    comm.pipeline(calls, |index, error| failure.note(&tasks[index], Err(error)));
    failure.0.map_or(Ok(()), Err)
}

impl<'a> Started<'a> {
    pub fn start(tasks: &'a [Task]) -> Self {
        let (mut ranks, mut failure) = (Vec::<Pending>::new(), Failure(None));
        for task in tasks {
            let engine = task.comm.engine();
            let rank = ranks.iter().position(|rank| rank.engine.is(engine)).unwrap_or_else(|| {
                ranks.push(Pending { engine, calls: Vec::new() });
                ranks.len() - 1
            });
            match task.work.start(&task.comm, task.call) {
                Ok(request) => ranks[rank].calls.push((task, request)),
                Err(error) => failure.note(task, Err(error)),
            }
        }
        ranks.iter_mut().for_each(|rank| rank.calls.reverse());
        Self { ranks, failure }
    }

    /// Waits for all, even if one fails: until then they hold buffers.
    pub fn finish(mut self) -> Result<()> {
        if self.ranks.len() > 1 {
            self.poll_in_turn();
        }
        self.ranks.iter().skip(1).for_each(|rank| rank.engine.hand_over());
        for Pending { engine, calls } in self.ranks {
            for (task, request) in calls.into_iter().rev() {
                self.failure.note(task, engine.wait(task.call, request));
            }
        }
        self.failure.0.map_or(Ok(()), Err)
    }

    /// Polls the ranks in turn while that pays, and forgets those that are done.
    fn poll_in_turn(&mut self) {
        let mut deadline = Instant::now() + POLL_TIME;
        loop {
            let mut ended = false;
            for Pending { engine, calls } in &mut self.ranks {
                while let Some(&(task, request)) = calls.last()
                    && let Some(outcome) = engine.test(request)
                {
                    self.failure.note(task, outcome.map_err(|error| error.in_call(task.call, engine.rank())));
                    calls.pop();
                    ended = true;
                }
            }
            if self.ranks.iter().all(|rank| rank.calls.is_empty()) {
                return self.ranks.clear();
            } else if ended {
                deadline = Instant::now() + POLL_TIME;
            } else if Instant::now() >= deadline {
                // A rank that is done may still owe the others a connection or credit, so it keeps its progress thread.
                return self.ranks.sort_by_key(|rank| rank.calls.is_empty());
            }
        }
    }
}
