//! A rank's part in its job, which all its communicators share, and how that ends.

mod at_exit;

use std::any::Any;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

pub(crate) use at_exit::finalize_at_exit;

use crate::testing::Referee;
use crate::{Error, ErrorKind, Result};
use ringmesh_engine::{Call, Engine, Request};

/// An operation whose request was dropped, with the buffer that it still uses.
type Orphan = (Request, Box<dyn Any + Send>);

/// Finalizes the rank when dropped.
pub(crate) struct Membership {
    pub engine: Engine,
    /// Set if the rank is a thread of a test.
    pub referee: Option<Arc<Referee>>,
    orphans: Mutex<Vec<Orphan>>,
}

impl Membership {
    pub fn new(engine: Engine, referee: Option<Arc<Referee>>) -> Arc<Self> {
        Arc::new(Self { engine, referee, orphans: Mutex::default() })
    }

    /// Keeps a buffer until its operation has ended.
    pub fn adopt(&self, request: Request, buffer: Box<dyn Any + Send>) {
        let mut orphans = self.orphans();
        // Looking only when the list is full keeps the cost per request constant.
        let look = if orphans.len() == orphans.capacity() { orphans.len() } else { 0 };
        let ended: Vec<Orphan> = orphans.extract_if(..look, |orphan| self.engine.is_done(orphan.0)).collect();
        if look > 0 {
            let room = orphans.len();
            orphans.reserve(room);
        }
        orphans.push((request, buffer));
        drop(orphans);
        ended.into_iter().for_each(|orphan| self.engine.detach(orphan.0));
    }

    pub fn finalize(&self, call: Call) -> Result<()> {
        let orphans = std::mem::take(&mut *self.orphans());
        for (request, _buffer) in orphans {
            // Its failure is its communicator's, and whoever dropped the request did not want to hear of it.
            let _ = self.engine.wait(call, request);
        }
        self.engine.world().end_collectives(call);
        self.engine.finalize(call)
    }

    /// Finalizes where no caller is left to take an error. False if that failed for a reason not yet known here.
    fn finalize_unasked(&self) -> bool {
        let was_healthy = self.engine.world().error().is_none();
        let news = self.finalize(Call::named("finalize")).err().filter(|_| was_healthy);
        if let Some(error) = &news {
            let _ = std::io::stderr().write_all(format!("ringmesh: {error}\n").as_bytes());
        }
        news.is_none()
    }

    fn orphans(&self) -> MutexGuard<'_, Vec<Orphan>> {
        self.orphans.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        if thread::panicking() {
            // This lets go of the orphans' buffers. The other ranks then see this one as lost.
            self.engine.fail(Error::new(ErrorKind::Aborted, "this rank has panicked"));
        } else {
            self.finalize_unasked();
        }
    }
}
