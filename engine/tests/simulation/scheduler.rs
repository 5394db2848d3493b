//! Threads as coroutines, and the virtual clock that they sleep on.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use ringmesh_engine::platform::{Parker, Platform, Task};

const STACK: usize = 1 << 20;

/// What a thread that has given up the processor waits for.
#[derive(Clone)]
pub struct Sleep {
    pub until: Option<Instant>,
    pub on_network: bool,
    unparked: Option<Arc<AtomicBool>>,
}

impl Sleep {
    pub fn is_unparked(&self) -> bool {
        self.unparked.as_ref().is_some_and(|flag| flag.load(Relaxed))
    }
}

pub struct Thread {
    pub rank: u32,
    pub sleep: Sleep,
    may_call: bool,
    coroutine: Coroutine<(), Sleep, ()>,
}

thread_local! {
    static NOW: Cell<Instant> = Cell::new(Instant::now());
    static RUNNING: Cell<*const Yielder<(), Sleep>> = const { Cell::new(std::ptr::null()) };
    static STARTED: RefCell<Vec<Thread>> = RefCell::default();
    static SPARE_STACKS: RefCell<Vec<DefaultStack>> = RefCell::default();
    /// By rank.
    static CALLERS: RefCell<[usize; 8]> = RefCell::default();
}

pub fn now() -> Instant {
    NOW.get()
}

pub fn advance_to(time: Instant) {
    NOW.set(time.max(now()));
}

/// Forgets what an earlier job has left.
pub fn reset() {
    CALLERS.take();
    STARTED.take().into_iter().for_each(std::mem::forget);
}

/// The threads that were started since the last call.
pub fn take_started() -> Vec<Thread> {
    STARTED.take()
}

fn suspend(sleep: Sleep) {
    let yielder = RUNNING.get();
    // SAFETY: only a coroutine calls this, and the pointer is that of its own yielder, which lives as long as it does.
    unsafe { yielder.as_ref() }.expect("only a simulated thread may sleep").suspend(sleep);
    RUNNING.set(yielder);
}

/// Lets time pass on a simulated thread.
pub fn sleep(length: Duration) {
    suspend(Sleep { until: Some(now() + length), on_network: false, unparked: None });
}

/// Starts a thread of `rank`, and returns what waits for its end.
pub fn spawn(rank: u32, may_call: bool, work: impl FnOnce() + 'static) -> Task {
    let ended = Arc::new(AtomicBool::new(false));
    let (stack, has_ended) = (SPARE_STACKS.with_borrow_mut(Vec::pop), ended.clone());
    let coroutine =
        Coroutine::with_stack(stack.unwrap_or_else(|| DefaultStack::new(STACK).unwrap()), move |yielder, ()| {
            RUNNING.set(yielder);
            work();
            has_ended.store(true, Relaxed);
        });
    CALLERS.with_borrow_mut(|callers| callers[rank as usize] += usize::from(may_call));
    let sleep = Sleep { until: Some(now()), on_network: false, unparked: None };
    STARTED.with_borrow_mut(|started| started.push(Thread { rank, sleep, may_call, coroutine }));
    Box::new(move || {
        if !ended.load(Relaxed) {
            suspend(Sleep { until: None, on_network: false, unparked: Some(ended) });
        }
    })
}

impl Thread {
    /// Runs it until it sleeps again; `None` if it ends instead.
    pub fn resume(mut self) -> Option<Self> {
        let result = self.coroutine.resume(());
        RUNNING.set(std::ptr::null());
        if let CoroutineResult::Yield(sleep) = result {
            return Some(Self { sleep, ..self });
        }
        CALLERS.with_borrow_mut(|callers| callers[self.rank as usize] -= usize::from(self.may_call));
        SPARE_STACKS.with_borrow_mut(|stacks| stacks.push(self.coroutine.into_stack()));
        None
    }
}

/// The platform of one rank.
pub struct Simulated(pub u32);

impl Platform for Simulated {
    fn now(&self) -> Instant {
        now()
    }

    fn yield_now(&self) {
        sleep(Duration::from_micros(2));
    }

    fn parker(&self) -> io::Result<Box<dyn Parker>> {
        Ok(Box::new(Flag(Arc::default())))
    }

    fn spawn(&self, _: &str, work: Task) -> io::Result<Task> {
        Ok(spawn(self.0, false, work))
    }

    fn possible_callers(&self) -> Option<usize> {
        Some(CALLERS.with_borrow(|callers| callers[self.0 as usize]))
    }

    fn memory(&self) -> usize {
        1 << 30
    }

    fn print(&self, text: &str) {
        println!("rank {}: {text}", self.0);
    }

    fn exit(&self, status: i32) -> ! {
        panic!("rank {} exits with {status}", self.0)
    }
}

struct Flag(Arc<AtomicBool>);

impl Parker for Flag {
    fn park(&self, on_network: bool, until: Option<Instant>) {
        suspend(Sleep { until, on_network, unparked: Some(self.0.clone()) });
        self.0.store(false, Relaxed);
    }

    fn unpark(&self) {
        self.0.store(true, Relaxed);
    }
}
