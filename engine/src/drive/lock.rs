//! A lock whose release is a plain store. Its holder never sleeps, so the rare thread that finds it taken just yields.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

pub(crate) struct Lock<T> {
    taken: AtomicBool,
    contenders: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

pub(crate) struct Guard<'a, T>(&'a Lock<T>);

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self { taken: AtomicBool::new(false), contenders: AtomicU32::new(0), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        // Pairs with the store in `release`.
        (!self.taken.swap(true, Ordering::Acquire)).then(|| Guard(self))
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        self.acquire();
        Guard(self)
    }

    /// Whether another thread is waiting for it.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.contenders.load(Ordering::Relaxed) != 0
    }

    #[inline]
    fn acquire(&self) {
        // Pairs with the store in `release`.
        if self.taken.swap(true, Ordering::Acquire) {
            self.contend();
        }
    }

    #[cold]
    fn contend(&self) {
        self.contenders.fetch_add(1, Ordering::Relaxed);
        for attempt in 0u64.. {
            // Pairs with the store in `release`.
            if !self.taken.load(Ordering::Relaxed) && !self.taken.swap(true, Ordering::Acquire) {
                break;
            }
            match attempt {
                ..64 => std::hint::spin_loop(),
                64..1024 => thread::yield_now(),
                _ => thread::sleep(Duration::from_micros(100)),
            }
        }
        self.contenders.fetch_sub(1, Ordering::Relaxed);
    }

    #[inline]
    fn release(&self) {
        self.taken.store(false, Ordering::Release);
    }
}

impl<T> Guard<'_, T> {
    /// Lets go of the lock while `away` runs.
    #[inline]
    pub fn unlocked(&mut self, away: impl FnOnce()) {
        struct Retake<'a, T>(&'a Lock<T>);
        impl<T> Drop for Retake<'_, T> {
            fn drop(&mut self) {
                self.0.acquire();
            }
        }
        self.0.release();
        let _retake = Retake(self.0);
        away();
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: a guard exists only while its thread holds the lock, but for `unlocked`, which borrows it.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.release();
    }
}
