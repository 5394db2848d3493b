//! Runs several ranks inside one ordinary `#[test]`, as threads, with no launcher.
//!
//! ```
//! let sums = ringmesh::testing::run(4, |world| {
//!     let mut sum = 0usize;
//!     world.allreduce(&world.rank(), &mut sum, ringmesh::Op::Sum)?;
//!     Ok(sum)
//! });
//! assert_eq!(sums, [6; 4]);
//! ```
//!
//! The first rank that panics or returns an error ends the others' calls, and the test fails with that rank's message.
//! The ranks use the same transports as processes do, on loopback, and follow the `RINGMESH_*` variables.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use crate::membership::Membership;
use crate::{Communicator, Error, ErrorKind, Result};
use ringmesh_engine::{Call, Engine, Settings, UniqueId};

/// Other tests' threads hide a deadlock from the usual diagnosis, so a long wait is an error.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Runs `body` on each of `size` ranks, and returns their results in order. Short for [`Job::run`].
#[track_caller]
pub fn run<R: Send>(size: usize, body: impl Fn(Communicator) -> Result<R> + Sync) -> Vec<R> {
    Job::new(size).run(body)
}

/// The ranks of a test, and their settings.
#[derive(Clone, Debug)]
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    ranks: Vec<Settings>,
}

impl Job {
    /// A job of `size` ranks.
    ///
    /// # Panics
    /// If `size` is 0, or a `RINGMESH_*` variable has a bad value.
    #[track_caller]
    pub fn new(size: usize) -> Self {
        assert!(size > 0, "a job needs at least one rank");
        let settings = Settings::from_environment().unwrap_or_else(|error| panic!("{error}"));
        Self { ranks: vec![Settings { timeout: settings.timeout.or(Some(TIMEOUT)), ..settings }; size] }
    }

    /// Keeps the ranks for which `choose` is true from shared memory, as if each were on a host of its own.
    pub fn tcp_only(mut self, choose: impl Fn(usize) -> bool) -> Self {
        self.ranks.iter_mut().enumerate().for_each(|(rank, settings)| settings.tcp_only = choose(rank));
        self
    }

    /// Forces a family of collective algorithms, as `RINGMESH_ALGORITHM` does.
    pub fn algorithm(mut self, name: &str) -> Self {
        self.ranks.iter_mut().for_each(|settings| settings.algorithm = Some(name.to_owned()));
        self
    }

    /// The longest wait in one call. The default is `RINGMESH_TIMEOUT`, or else a minute.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.ranks.iter_mut().for_each(|settings| settings.timeout = Some(timeout));
        self
    }

    /// Runs `body` on each rank, and returns their results in order.
    ///
    /// # Panics
    /// If a rank panics, returns an error, or cannot join or leave the job.
    #[track_caller]
    pub fn run<R: Send>(&self, body: impl Fn(Communicator) -> Result<R> + Sync) -> Vec<R> {
        let id = UniqueId::serve(true).unwrap_or_else(|error| panic!("the job cannot start: {error}"));
        let supervisor = Arc::new(Supervisor::default());
        let test = thread::current().name().unwrap_or("a test").to_owned();
        let results: Vec<Option<R>> = thread::scope(|scope| {
            let start = |rank| {
                let (id, supervisor, body) = (&id, &supervisor, &body);
                let thread = thread::Builder::new().name(format!("{test}, rank {rank}"));
                let started = thread.spawn_scoped(scope, move || self.run_rank(id, rank, supervisor, body));
                started.expect("the system has room for a thread")
            };
            let threads: Vec<_> = (0..self.ranks.len()).map(start).collect();
            threads.into_iter().map(|thread| thread.join().ok().flatten()).collect()
        });
        supervisor.engines.lock().expect("no holder panics").clear();
        if let Some(failure) = supervisor.failure.get() {
            panic!("{failure}");
        }
        results.into_iter().map(|result| result.expect("a rank without a result has failed")).collect()
    }

    fn run_rank<R>(
        &self,
        id: &UniqueId,
        rank: usize,
        supervisor: &Arc<Supervisor>,
        body: impl Fn(Communicator) -> Result<R>,
    ) -> Option<R> {
        // Kept from the unwinding, so that no other rank hears of a failure before the supervisor does.
        let mut membership = None;
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let engine = Engine::join(id, rank as u32, self.ranks.len() as u32, self.ranks[rank].clone())?;
            supervisor.register(&engine);
            let membership = membership.insert(Membership::new(engine, Some(supervisor.clone())));
            let result = body(Communicator::world(membership.clone()))?;
            // A test that has made its job fail has seen the error, and passes if it returns `Ok`.
            let was_healthy = membership.engine.world().error().is_none();
            membership
                .finalize(Call::named("finalize"))
                .or_else(|error| if was_healthy { Err(error) } else { Ok(()) })?;
            Ok::<R, Error>(result)
        }));
        match outcome {
            Ok(Ok(result)) => return Some(result),
            Ok(Err(error)) => _ = supervisor.failure.set(format!("rank {rank} failed: {error}")),
            Err(panic) => supervisor.note_panic(rank, panic),
        }
        supervisor.stop_all();
        None
    }
}

/// Keeps a test's first failure, and frees the ranks that wait.
#[derive(Default)]
pub(crate) struct Supervisor {
    failure: OnceLock<String>,
    engines: Mutex<Vec<Engine>>,
}

impl Supervisor {
    pub fn note_panic(&self, rank: usize, panic: Box<dyn Any + Send>) {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let _ = self.failure.set(format!("rank {rank} panicked: {}", text.unwrap_or("(no message)")));
    }

    fn register(&self, engine: &Engine) {
        self.engines.lock().expect("no holder panics").push(engine.clone());
        self.stop_all();
    }

    /// Does nothing before a failure.
    fn stop_all(&self) {
        if let Some(failure) = self.failure.get() {
            let engines = self.engines.lock().expect("no holder panics");
            engines.iter().for_each(|engine| engine.fail(Error::new(ErrorKind::Aborted, failure)));
        }
    }
}
