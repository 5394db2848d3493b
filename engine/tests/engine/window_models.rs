//! Checks the real latch and lock word of windows under the interleavings and reorderings that loom knows.

#[path = "../../src/rma/memory/latch.rs"]
mod latch;
#[allow(dead_code)]
#[path = "../../src/rma/memory/lock_word.rs"]
mod lock_word;
mod sync {
    pub use loom::sync::atomic::{AtomicU32, AtomicU64, Ordering};
}

use latch::Latch;
use lock_word::{LockMode, LockWord};
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;

/// Loom fails a test in which two threads touch the value with nothing to order them, as a torn read would need.
#[derive(Default)]
struct Guarded<Guard> {
    guard: Guard,
    value: UnsafeCell<u64>,
}

impl<Guard> Guarded<Guard> {
    fn get(&self) -> u64 {
        // SAFETY: loom checks the access before it lets it happen.
        self.value.with(|value| unsafe { *value })
    }

    fn set(&self, new: u64) {
        // SAFETY: as above.
        self.value.with_mut(|value| unsafe { *value = new });
    }
}

/// The steps of the operations on a line. `None` is a latch that was taken: nothing was done, and they try again.
impl Guarded<Latch> {
    fn load_linked(&self) -> Option<(u64, u64)> {
        let version = self.guard.try_take()?;
        let value = self.get();
        self.guard.release(false);
        Some((value, version))
    }

    fn store_conditional(&self, new: u64, reserved: u64) -> Option<bool> {
        let holds = self.guard.try_take()? == reserved;
        if holds {
            self.set(new);
        }
        self.guard.release(holds);
        Some(holds)
    }

    fn put(&self, new: u64, counted: bool) -> Option<()> {
        self.guard.try_take()?;
        self.set(new);
        self.guard.release(counted);
        Some(())
    }
}

#[test]
fn no_update_is_lost_and_no_store_fails_without_a_write() {
    loom::model(|| {
        let line = Arc::new(Guarded::<Latch>::default());
        let add_one = |line: Arc<Guarded<Latch>>| {
            move || line.load_linked().and_then(|(value, version)| line.store_conditional(value + 1, version))
        };
        let others = [(); 2].map(|()| thread::spawn(add_one(line.clone())));
        let outcomes = others.map(|other| other.join().unwrap());
        let stored = outcomes.iter().filter(|&&outcome| outcome == Some(true)).count();
        assert_eq!(line.get(), stored as u64);
        assert!(stored > 0 || !outcomes.contains(&Some(false)));
    });
}

/// A put of the value that is there already races with a store-conditional that was reserved before it.
fn put_against_store(counted: bool) {
    loom::model(move || {
        let line = Arc::new(Guarded::<Latch>::default());
        let (_, version) = line.load_linked().unwrap();
        let writer = line.clone();
        let writer = thread::spawn(move || writer.put(0, counted));
        line.store_conditional(1, version);
        if writer.join().unwrap().is_some() {
            assert_eq!(line.get(), 0, "the store passed a put");
        }
    });
}

#[test]
fn a_write_of_the_same_value_is_noticed() {
    put_against_store(true);
}

#[test]
#[should_panic(expected = "the store passed a put")]
fn the_model_notices_a_write_that_is_not_counted() {
    put_against_store(false);
}

#[test]
fn a_lock_excludes_and_its_queue_is_never_forgotten() {
    // Three threads of retry loops have too many schedules to try all.
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    for held in [LockMode::Shared, LockMode::Exclusive] {
        model.check(move || {
            let part = Arc::new(Guarded::<LockWord>::default());
            assert!(part.guard.try_take(held, false));
            let visitors = [true, false].map(|holds| {
                let part = part.clone();
                thread::spawn(move || {
                    let mode = if holds { held } else { LockMode::Shared };
                    (holds || part.guard.try_take(mode, false)) && {
                        if mode == LockMode::Exclusive {
                            part.set(1)
                        } else {
                            _ = part.get()
                        }
                        part.guard.release(mode)
                    }
                })
            });
            // The owner, for a writer that has queued.
            part.guard.mark_queued(true);
            let granted = part.guard.try_take(LockMode::Exclusive, true);
            if granted {
                part.set(2);
            }
            let told = visitors.map(|visitor| visitor.join().unwrap());
            assert!(granted || told.contains(&true), "the queue was forgotten");
            assert!(granted || part.guard.try_take(LockMode::Exclusive, true), "the queue was passed");
        });
    }
}
