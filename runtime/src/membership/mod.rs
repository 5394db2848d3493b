//! A rank's part in its job, which all its communicators share, and how that ends.

mod at_exit;

use std::any::Any;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;

pub(crate) use at_exit::finalize_at_exit;

use crate::nonblocking::SpinBackoff;
use crate::testing::Supervisor;
use crate::{Error, ErrorKind, Result};
use ringmesh_engine::inter::Intercomm;
use ringmesh_engine::{Call, Engine, Request};

/// An operation whose request was dropped, with the buffer that it still uses.
type Detached = (Request, Box<dyn Any + Send>);

/// Finalizes the rank when dropped.
pub(crate) struct Membership {
    pub engine: Engine,
    /// Set if the rank is a thread of a test.
    pub supervisor: Option<Arc<Supervisor>>,
    pub spin_backoff: SpinBackoff,
    /// Set if the rank was spawned.
    pub parents: OnceLock<Intercomm>,
    detached: Mutex<Vec<Detached>>,
}

impl Membership {
    pub fn new(engine: Engine, supervisor: Option<Arc<Supervisor>>) -> Arc<Self> {
        let (spin_backoff, parents, detached) = Default::default();
        Arc::new(Self { engine, supervisor, spin_backoff, parents, detached })
    }

    /// Keeps a buffer until its operation has ended.
    pub fn keep_until_done(&self, request: Request, buffer: Box<dyn Any + Send>) {
        let mut detached = self.detached();
        // Looking only when the list is full keeps the cost per request constant.
        let checked = if detached.len() == detached.capacity() { detached.len() } else { 0 };
        let ended: Vec<Detached> =
            detached.extract_if(..checked, |operation| self.engine.is_done(operation.0)).collect();
        if checked > 0 {
            let room = detached.len();
            detached.reserve(room);
        }
        detached.push((request, buffer));
        drop(detached);
        ended.into_iter().for_each(|operation| self.engine.detach(operation.0));
    }

    pub fn finalize(&self, call: Call) -> Result<()> {
        let detached = std::mem::take(&mut *self.detached());
        for (request, _buffer) in detached {
            // Its failure is its communicator's, and whoever dropped the request did not want to hear of it.
            let _ = self.engine.wait(call, request);
        }
        self.engine.world().end_collectives(call);
        self.engine.finalize(call)
    }

    /// Finalizes where no caller is left to take an error. False if that failed for a reason not yet known here.
    fn finalize_implicitly(&self) -> bool {
        let was_healthy = self.engine.world().error().is_none();
        let new_error = self.finalize(Call::named("finalize")).err().filter(|_| was_healthy);
        if let Some(error) = &new_error {
            let _ = std::io::stderr().write_all(format!("ringmesh: {error}\n").as_bytes());
        }
        new_error.is_none()
    }

    fn detached(&self) -> MutexGuard<'_, Vec<Detached>> {
        self.detached.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        if thread::panicking() {
            // This lets go of the buffers of detached operations. The other ranks then see this one as lost.
            self.engine.fail(Error::new(ErrorKind::Aborted, "this rank has panicked"));
        } else {
            self.finalize_implicitly();
        }
    }
}
