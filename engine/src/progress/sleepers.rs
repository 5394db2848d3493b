//! The threads that sleep on an engine.
//!
//! One of them, the *watcher*, sleeps on the network. The other callers are *followers*: they sleep until their own
//! request ends, or until the watcher has left and one of them must take its place. So no event wakes them all.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::time::Instant;

use slab::Slab;

use super::this_thread;
use crate::platform::{Parker, Platform};

/// What one thread sleeps on.
pub(super) struct Sleeper {
    parker: Box<dyn Parker>,
    is_woken: AtomicBool,
}

impl Sleeper {
    pub fn new(platform: &dyn Platform) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self { parker: platform.parker()?, is_woken: AtomicBool::new(false) }))
    }

    /// See [`Parker::park`]. True if it was woken through its waker.
    pub fn sleep(&self, watch_network: bool, until: Option<Instant>) -> bool {
        self.parker.park(watch_network, until);
        self.is_woken.swap(false, Ordering::Acquire)
    }
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.parker.unpark();
    }
}

/// What the progress thread is doing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum ThreadIs {
    /// It looks in at each tick.
    #[default]
    Ticking,
    Watching,
    /// It sleeps until it is woken, because a caller is the watcher.
    Parked,
    /// It has been woken, and will look at once.
    Woken,
}

#[derive(Default)]
pub(super) struct Sleepers {
    /// A caller that is the watcher.
    watcher: Option<Waker>,
    watcher_thread: usize,
    /// Those that have been woken to take over are `None`.
    followers: Slab<Option<Waker>>,
    sleeping_followers: usize,
    /// The waiting callers that have slept, whether or not they do now.
    pub callers: usize,
    pub thread: ThreadIs,
    /// It should stand in at once, although a caller has just been here.
    pub thread_is_wanted: bool,
    pub thread_waker: Option<Waker>,
    spares: Vec<Arc<Sleeper>>,
}

/// A sleeping caller's place: the watcher's, or a follower's.
pub(super) type Place = Option<usize>;

impl Sleepers {
    /// Whether [`Self::hand_over`] may have anything to do.
    #[inline(always)]
    pub fn any(&self) -> bool {
        self.callers != 0 || matches!(self.thread, ThreadIs::Watching | ThreadIs::Parked)
    }

    pub fn has_watcher(&self) -> bool {
        self.watcher.is_some() || self.thread == ThreadIs::Watching
    }

    /// For a caller's first sleep in one wait.
    pub fn join(&mut self, platform: &dyn Platform, to_wake: &mut Vec<Waker>) -> io::Result<Arc<Sleeper>> {
        let sleeper = self.spares.pop().map_or_else(|| Sleeper::new(platform), Ok)?;
        // A signal handler that waits must not count on the watcher that it has interrupted.
        to_wake.extend(self.watcher.take_if(|_| self.watcher_thread == this_thread()));
        self.callers += 1;
        Ok(sleeper)
    }

    pub fn leave(&mut self, sleeper: Arc<Sleeper>) {
        self.callers -= 1;
        self.spares.push(sleeper);
    }

    /// A caller watches rather than the progress thread, so that its message wakes one thread and not two in turn.
    pub fn add(&mut self, waker: Waker, to_wake: &mut Vec<Waker>) -> Place {
        if self.watcher.is_some() {
            self.sleeping_followers += 1;
            return Some(self.followers.insert(Some(waker)));
        }
        if self.thread == ThreadIs::Watching {
            self.wake_thread(to_wake);
        }
        (self.watcher, self.watcher_thread) = (Some(waker), this_thread());
        None
    }

    pub fn remove(&mut self, place: Place, waker: &Waker) {
        match place {
            Some(follower) => self.sleeping_followers -= usize::from(self.followers.remove(follower).is_some()),
            None => _ = self.watcher.take_if(|watcher| watcher.data() == waker.data()),
        }
    }

    /// For a caller that leaves the engine. What it did may have used up a wake-up that the watcher relies on, so that
    /// must look again; and if nobody watches, somebody must. With `has_wakers`, operations are awaited by futures.
    pub fn hand_over(&mut self, has_wakers: bool, to_wake: &mut Vec<Waker>) {
        if let Some(watcher) = self.watcher.take() {
            to_wake.push(watcher);
        } else if self.thread == ThreadIs::Watching {
            self.wake_thread(to_wake);
        } else if self.callers > self.sleeping_followers {
            // A caller is awake, and will watch.
        } else if let Some(follower) = self.followers.iter_mut().find_map(|(_, waker)| waker.take()) {
            self.sleeping_followers -= 1;
            to_wake.push(follower);
        } else if self.thread == ThreadIs::Parked || has_wakers {
            self.wake_thread(to_wake);
        }
    }

    /// For news that no request stands for.
    pub fn wake_callers(&mut self, to_wake: &mut Vec<Waker>) {
        to_wake.extend(
            self.watcher.take().into_iter().chain(self.followers.iter_mut().filter_map(|(_, waker)| waker.take())),
        );
        self.sleeping_followers = 0;
    }

    pub fn wake_thread(&mut self, to_wake: &mut Vec<Waker>) {
        if std::mem::replace(&mut self.thread, ThreadIs::Woken) != ThreadIs::Woken {
            to_wake.extend(self.thread_waker.clone());
        }
    }
}
