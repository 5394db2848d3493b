//! A lock whose release is a plain store. Its holder never waits for long, so a thread that finds it taken just yields.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

pub(crate) struct Lock<T> {
    /// The holder's thread, or 0.
    holder: AtomicUsize,
    contenders: AtomicU32,
    value: UnsafeCell<T>,
}

/// Never 0. Unlike `thread::current`, this allocates nothing on a thread that C made.
#[inline(always)]
pub(crate) fn this_thread() -> usize {
    // SAFETY: it has no precondition.
    unsafe { libc::pthread_self() as usize }
}

// SAFETY: only the holder reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

pub(crate) struct Guard<'a, T>(&'a Lock<T>);

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self { holder: AtomicUsize::new(0), contenders: AtomicU32::new(0), value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.try_acquire().then(|| Guard(self))
    }

    /// `None` if this very thread holds it, as when a signal handler has interrupted the holder.
    #[inline(always)]
    pub fn lock(&self) -> Option<Guard<'_, T>> {
        (self.try_acquire() || self.contend()).then(|| Guard(self))
    }

    /// Whether another thread is waiting for it.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.contenders.load(Ordering::Relaxed) != 0
    }

    #[inline(always)]
    fn try_acquire(&self) -> bool {
        // Pairs with the store in `release`.
        self.holder.compare_exchange(0, this_thread(), Ordering::Acquire, Ordering::Relaxed).is_ok()
    }

    #[cold]
    fn contend(&self) -> bool {
        if self.holder.load(Ordering::Relaxed) == this_thread() {
            return false;
        }
        self.contenders.fetch_add(1, Ordering::Relaxed);
        for attempt in 0u64.. {
            if self.holder.load(Ordering::Relaxed) == 0 && self.try_acquire() {
                break;
            }
            match attempt {
                ..64 => std::hint::spin_loop(),
                64..1024 => thread::yield_now(),
                _ => thread::sleep(Duration::from_micros(100)),
            }
        }
        self.contenders.fetch_sub(1, Ordering::Relaxed);
        true
    }

    #[inline(always)]
    fn release(&self) {
        self.holder.store(0, Ordering::Release);
    }
}

impl<T> Guard<'_, T> {
    /// Lets go of the lock while `away` runs.
    #[inline]
    pub fn unlocked<R>(&mut self, away: impl FnOnce() -> R) -> R {
        struct Retake<'a, T>(&'a Lock<T>);
        impl<T> Drop for Retake<'_, T> {
            fn drop(&mut self) {
                // `away` may have leaked a guard of its own, and then this thread holds the lock already.
                let _ = self.0.try_acquire() || self.0.contend();
            }
        }
        self.0.release();
        let _retake = Retake(self.0);
        away()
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
