//! The thread that drives the engine while the callers are away, so that transfers advance and questions are answered.
//!
//! Callers never signal it, which would cost them a system call. It looks in on them at each tick instead.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};

use super::Shared;
use super::sleepers::Bell;

/// A tick takes a few microseconds from a busy caller, and a caller is away for up to two before this thread steps in.
const TICK: Duration = Duration::from_millis(2);
/// Where ranks take turns on a core, a caller that seems away is more often just waiting for its turn.
const CROWDED_TICK: Duration = Duration::from_millis(8);

/// The name of every helper thread.
pub(crate) const HELPER_THREAD: &str = "ringmesh-helper";

/// Starts a thread with all signals blocked, so that the program's signals go to the program's threads.
pub(crate) fn spawn_unsignalled(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = thread::Builder::new().name(name.into()).spawn(work);
    mask.thread_set_mask()?;
    thread
}

struct Orders {
    bell: Arc<Bell>,
    stop: AtomicBool,
    take_over: AtomicBool,
}

/// Stops its thread when dropped.
pub(crate) struct Helper {
    orders: Arc<Orders>,
    thread: Mutex<Option<JoinHandle<()>>>,
    process: u32,
}

impl Helper {
    pub fn start(shared: Arc<Shared>) -> io::Result<Self> {
        let orders = Arc::new(Orders { bell: Bell::new()?, stop: false.into(), take_over: false.into() });
        let own = orders.clone();
        let thread = spawn_unsignalled(HELPER_THREAD, move || watch(&shared, &own))?;
        Ok(Self { orders, thread: Mutex::new(Some(thread)), process: std::process::id() })
    }

    /// Has the thread step in now rather than after a tick or two.
    pub fn take_over(&self) {
        self.orders.take_over.store(true, Relaxed);
        self.orders.bell.ring();
    }

    pub fn stop(&self) {
        let thread = self.thread.lock().unwrap_or_else(PoisonError::into_inner).take();
        // A forked child has no such thread.
        if let Some(thread) = thread.filter(|_| self.process == std::process::id()) {
            self.orders.stop.store(true, Relaxed);
            self.orders.bell.ring();
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.stop();
    }
}

fn watch(shared: &Shared, orders: &Orders) {
    let tick = if shared.crowded { CROWDED_TICK } else { TICK };
    while !orders.stop.load(Relaxed) {
        let before = shared.entries.load(Relaxed);
        orders.bell.sleep(None, Some(Instant::now() + tick));
        let entries = shared.entries.load(Relaxed);
        let asked = orders.take_over.swap(false, Relaxed);
        if (entries != before && !asked) || !stand_in(shared, orders, entries) {
            shared.attention.store(true, Relaxed);
        }
    }
}

/// Drives the engine until a caller is back. False if one was there all along.
fn stand_in(shared: &Shared, orders: &Orders, entries: u64) -> bool {
    let mut stood_in = false;
    while !orders.stop.load(Relaxed) && shared.entries.load(Relaxed) == entries && !shared.state.is_wanted() {
        let Some(mut state) = shared.state.try_lock() else { break };
        stood_in = true;
        state.sleepers.remove(&orders.bell);
        // A sleeping caller watches the mesh itself.
        let watching = state.sleepers.callers == 0;
        if watching {
            state.executor.on_callers_thread = false;
            let settled = state.settle();
            state.executor.on_callers_thread = true;
            if !settled {
                continue;
            }
        }
        let (activity, descriptor) = (state.activity(), state.mesh.descriptor());
        let until = state.faults.next_deadline().filter(|_| watching);
        state.sleepers.add(&orders.bell, activity);
        drop(state);
        orders.bell.sleep(watching.then_some(descriptor), until);
    }
    stood_in
}
