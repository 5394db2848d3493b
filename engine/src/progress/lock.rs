//! The engine's lock. Its holder never waits for long, so a thread that finds it taken just yields.
//!
//! An atomic instruction waits for all earlier stores, among them those of the last message, which may be on their way
//! to another core. So the lock is *biased* towards the first thread that takes it many times in a row: that thread
//! then takes it with a plain store, and any other must first revoke the bias with a fence on all threads.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, compiler_fence};
use std::thread;
use std::time::Duration;

use super::membarrier;

/// After this many turns in a row the bias repays a revocation. The number doubles each time that a caller revokes it.
const FIRST_STREAK: u32 = 32;

pub(crate) struct Lock<T> {
    /// The one thread that may ever have the bias, or 0.
    favoured: AtomicUsize,
    is_biased: AtomicBool,
    /// The favoured thread while it holds the lock by its bias, or is about to find out that it cannot; else 0.
    biased_holder: AtomicUsize,
    /// The thread that holds the lock in the ordinary way, or 0. Only it writes the three fields that follow.
    holder: AtomicUsize,
    latest: AtomicUsize,
    streak: AtomicU32,
    needed_streak: AtomicU32,
    contenders: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

/// Never 0. Unlike `thread::current`, this allocates nothing on a thread that C made.
#[inline(always)]
pub(crate) fn this_thread() -> usize {
    let thread: usize;
    // SAFETY: the ABI of each architecture keeps the address of the thread's control block there.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) thread, options(pure, readonly, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) thread, options(pure, nomem, nostack, preserves_flags));
    }
    thread
}

pub(crate) struct Guard<'a, T> {
    lock: &'a Lock<T>,
    /// Only the thread that took the lock can release it.
    not_send: PhantomData<*const ()>,
}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        let (favoured, is_biased, biased_holder, holder, latest, streak, contenders) = Default::default();
        let (needed_streak, value) = (FIRST_STREAK.into(), UnsafeCell::new(value));
        Self { favoured, is_biased, biased_holder, holder, latest, streak, needed_streak, contenders, value }
    }

    /// For a caller. `None` if this very thread holds it, as when a signal handler has interrupted the holder.
    #[inline(always)]
    pub fn lock(&self) -> Option<Guard<'_, T>> {
        self.acquire().then(|| Guard { lock: self, not_send: PhantomData })
    }

    /// For a thread that steps in now and then, and is no reason to change the bias for good. Without `waits`, it
    /// gives up if the lock is taken.
    pub fn lock_in_background(&self, waits: bool) -> Option<Guard<'_, T>> {
        if !waits && self.holder.load(Relaxed) | self.biased_holder.load(Relaxed) != 0 {
            return None;
        }
        self.acquire_ordinarily();
        self.latest.store(0, Relaxed);
        Some(Guard { lock: self, not_send: PhantomData })
    }

    /// Whether another thread is waiting for it.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.contenders.load(Relaxed) != 0
    }

    #[inline(always)]
    fn release(&self) {
        if self.biased_holder.load(Relaxed) == this_thread() { &self.biased_holder } else { &self.holder }
            .store(0, Release);
    }

    /// False if this thread holds it already.
    #[inline(always)]
    fn acquire(&self) -> bool {
        let thread = this_thread();
        if self.favoured.load(Relaxed) == thread {
            if self.biased_holder.load(Relaxed) != 0 {
                return false;
            }
            self.biased_holder.store(thread, Relaxed);
            // A revoker's fence falls before the load or after the store: it sees this thread, or this sees it.
            compiler_fence(SeqCst);
            if self.is_biased.load(Acquire) && self.holder.load(Acquire) == 0 {
                return true;
            }
            self.biased_holder.store(0, Release);
        }
        self.acquire_without_bias(thread)
    }

    #[inline(never)]
    fn acquire_without_bias(&self, thread: usize) -> bool {
        if self.holder.load(Relaxed) == thread {
            return false;
        }
        let (has_revoked, needed) = (self.acquire_ordinarily(), self.needed_streak.load(Relaxed));
        let streak = if self.latest.load(Relaxed) == thread { self.streak.load(Relaxed).saturating_add(1) } else { 1 };
        self.latest.store(thread, Relaxed);
        self.streak.store(streak, Relaxed);
        if has_revoked {
            self.needed_streak.store(needed.saturating_mul(2), Relaxed);
        } else if streak >= needed && [0, thread].contains(&self.favoured.load(Relaxed)) && membarrier::is_registered()
        {
            self.favoured.store(thread, Relaxed);
            self.is_biased.store(true, Relaxed);
        }
        true
    }

    /// True if it has revoked the bias.
    #[inline]
    fn acquire_ordinarily(&self) -> bool {
        let thread = this_thread();
        // Pairs with the store in `release`, as does the load below.
        self.wait_until(|| {
            self.holder.load(Relaxed) == 0 && self.holder.compare_exchange(0, thread, Acquire, Relaxed).is_ok()
        });
        let revokes = self.is_biased.load(Relaxed) && self.favoured.load(Relaxed) != thread;
        if revokes {
            self.is_biased.store(false, Relaxed);
            membarrier::fence_all_threads();
            self.wait_until(|| self.biased_holder.load(Acquire) == 0);
        }
        revokes
    }

    #[inline(always)]
    fn wait_until(&self, attempt: impl Fn() -> bool) {
        if !attempt() {
            self.contend(&attempt);
        }
    }

    #[cold]
    fn contend(&self, attempt: &dyn Fn() -> bool) {
        self.contenders.fetch_add(1, Relaxed);
        for failures in (0u64..).take_while(|_| !attempt()) {
            match failures {
                ..64 => std::hint::spin_loop(),
                64..1024 => thread::yield_now(),
                _ => thread::sleep(Duration::from_micros(100)),
            }
        }
        self.contenders.fetch_sub(1, Relaxed);
    }
}

impl<T> Guard<'_, T> {
    /// Lets go of the lock while `away` runs.
    #[inline]
    pub fn unlocked<R>(&mut self, away: impl FnOnce() -> R) -> R {
        struct Retake<'g, 'a, T>(&'g mut Guard<'a, T>);
        impl<T> Drop for Retake<'_, '_, T> {
            #[inline]
            fn drop(&mut self) {
                assert!(self.0.lock.acquire(), "no guard outlives the call that made it");
            }
        }
        self.lock.release();
        let _retake = Retake(self);
        away()
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: a guard exists only while its thread holds the lock, but for `unlocked`, which borrows it.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.lock.release();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_update_is_lost_while_the_bias_comes_and_goes() {
        membarrier::register();
        let (lock, done) = (Lock::new(0u64), AtomicBool::new(false));
        let add = |mut guard: Guard<u64>| *guard = std::hint::black_box(*guard) + 1;
        let (own, others) = thread::scope(|scope| {
            let own = scope
                .spawn(|| (0..).take_while(|_| !done.load(Relaxed)).map(|_: u64| add(lock.lock().unwrap())).count());
            for _ in 0..200 {
                thread::sleep(Duration::from_micros(50));
                add(lock.lock_in_background(true).unwrap());
            }
            done.store(true, Relaxed);
            (own.join().unwrap(), 200)
        });
        assert_eq!(*lock.lock().unwrap(), own as u64 + others);
    }

    #[test]
    fn a_holder_that_asks_again_is_refused_with_and_without_the_bias() {
        membarrier::register();
        let lock = Lock::new(());
        for _ in 0..2 * FIRST_STREAK {
            let _held = lock.lock().unwrap();
            assert!(lock.lock().is_none());
        }
        assert_eq!(lock.is_biased.load(Relaxed), membarrier::is_registered());
    }
}
