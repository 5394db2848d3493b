//! Nonblocking accesses run in order on a thread, which exists only while some are queued.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use ringmesh_engine::{Buffer, Call, Comm, Engine, Request, SendMode};

use crate::{Error, ErrorKind, Result};

type Outcome = Arc<OnceLock<Result<usize>>>;

/// An access that has been started.
pub struct Pending {
    outcome: Outcome,
    /// Ends with the access, so that the engine does all waiting and can diagnose it.
    signal: Option<(Engine, Request)>,
}

impl Pending {
    pub(crate) fn ended(outcome: Result<usize>) -> Self {
        Self { outcome: Arc::new(OnceLock::from(outcome)), signal: None }
    }

    /// A request of the engine's that ends when the access does; `None` if it has.
    pub fn blocker(&self) -> Option<Request> {
        self.signal.as_ref().filter(|(engine, request)| !engine.is_done(*request)).map(|&(_, request)| request)
    }

    /// The packed bytes of memory that were moved. For an access that has no blocker.
    pub fn outcome(&self) -> Result<usize> {
        // If the engine has failed, the request ends before the thread has let go of the memory.
        self.outcome.wait().clone()
    }

    /// Waits for the end, and returns the outcome.
    pub fn wait(&self, call: Call) -> Result<usize> {
        if let Some((engine, request)) = &self.signal {
            engine.wait_any(call, &[*request])?;
        }
        self.outcome()
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.signal.iter().for_each(|(engine, request)| engine.detach(*request));
    }
}

struct Task {
    call: Call,
    work: Box<dyn FnOnce() -> Result<usize> + Send>,
    outcome: Outcome,
    request: Request,
}

#[derive(Default)]
struct Tasks {
    waiting: VecDeque<Task>,
    running: bool,
}

/// Work that is done in the order in which it was queued.
#[derive(Clone)]
pub struct Queue {
    /// Of this rank alone. Its messages end the requests, which match in the same order. Unlike with external
    /// requests, the engine can then tell a deadlock in which both the program and the thread wait.
    signals: Comm,
    tasks: Arc<Mutex<Tasks>>,
}

impl Queue {
    /// All ranks of `comm` make their queues in the same order.
    pub fn new(comm: &Comm) -> Self {
        Self { signals: comm.subset(&[comm.rank()]).expect("it is in the list"), tasks: Arc::default() }
    }

    fn tasks(&self) -> MutexGuard<'_, Tasks> {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn start(&self, call: Call, work: impl FnOnce() -> Result<usize> + Send + 'static) -> Result<Pending> {
        let (engine, outcome) = (self.signals.engine(), Outcome::default());
        let mut tasks = self.tasks();
        if !tasks.running {
            let queue = self.clone();
            engine.spawn("ringmesh-io", move || queue.serve())?;
            tasks.running = true;
        }
        let request = self.signals.start_receive(call, &Buffer::EMPTY, Some(0), Some(0))?;
        tasks.waiting.push_back(Task { call, work: Box::new(work), outcome: outcome.clone(), request });
        Ok(Pending { outcome, signal: Some((engine.clone(), request)) })
    }

    /// Waits for all that has been queued.
    pub fn drain(&self, call: Call) -> Result<()> {
        let running = self.tasks().running;
        if running { self.start(call, || Ok(0))?.wait(call).map(drop) } else { Ok(()) }
    }

    fn next(&self) -> Option<Task> {
        let mut tasks = self.tasks();
        let task = tasks.waiting.pop_front();
        tasks.running = task.is_some();
        task
    }

    fn serve(&self) {
        while let Some(Task { call, work, outcome, request }) = self.next() {
            let panicked = |_| Err(Error::new(ErrorKind::Io, "ringmesh panicked; please report this"));
            outcome.get_or_init(|| panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked));
            // A send fails only together with the receive. It may end before it is delivered, hence the wait.
            if self.signals.send(call, &Buffer::EMPTY, 0, 0, SendMode::Standard).is_ok() {
                let _ = self.signals.engine().wait_any(call, &[request]);
            }
        }
    }
}
