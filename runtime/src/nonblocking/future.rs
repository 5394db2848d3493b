//! Awaiting a request.
//!
//! The engine's progress thread wakes a task when its operation has ended. That takes tens of microseconds, so the
//! first poll waits briefly itself, for as long as such waits keep succeeding.

use std::pin::Pin;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use ringmesh_engine::{self as engine, Call, Engine};

use crate::{Request, Result, Status};

/// Long enough for a peer that was asleep to answer, so that two ranks get back to spinning. Executors advise against
/// tasks that run for longer.
const SPIN: Duration = Duration::from_micros(100);
/// A rank whose spins all fail tries once in this many first polls.
const LONGEST_PAUSE: u32 = 255;

/// Backs off exponentially from spinning, so that tasks which wait long do not hold up their executor.
#[derive(Default)]
pub(crate) struct SpinBackoff {
    /// How many first polls went without a spin after the latest failure, and how many of those are left.
    pause: AtomicU32,
    left: AtomicU32,
}

impl SpinBackoff {
    /// Threads may overwrite each other's counts, which only shifts a spin.
    fn spin(&self, engine: &Engine, call: Call, request: engine::Request) {
        if let Some(left) = self.left.load(Relaxed).checked_sub(1) {
            return self.left.store(left, Relaxed);
        }
        let pause = match engine.wait_any_until(call, &[request], Some(Instant::now() + SPIN)) {
            Ok(Some(_)) => 0,
            _ => LONGEST_PAUSE.min(2 * self.pause.load(Relaxed) + 1),
        };
        self.pause.store(pause, Relaxed);
        self.left.store(pause, Relaxed);
    }
}

impl<B: Send + 'static> Request<B> {
    /// Polls the operation, if one is under way.
    #[inline]
    pub(super) fn poll_status(&mut self, context: &mut Context) -> Poll<Result<Status>> {
        let Some(started) = &self.started else { return Poll::Ready(Ok(Status::NONE)) };
        let (on, engine) = (&self.communicator, self.communicator.comm().engine());
        if !std::mem::replace(&mut self.has_been_polled, true) && !engine.is_done(started.request) {
            on.membership().spin_backoff.spin(engine, self.call, started.request);
        }
        let outcome = ready!(engine.poll(self.call, started.request, context.waker()));
        let outcome = outcome.and_then(|status| started.checked(on, self.call, status));
        self.started = None;
        Poll::Ready(outcome)
    }
}

/// Gives what [`Request::wait`] would.
impl<B: Send + 'static> Future for Request<B> {
    type Output = Result<(B, Status)>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        self.poll_status(context).map(|outcome| self.give_back(outcome))
    }
}
