//! Handle tables that lock, and count references, only under `MPI_THREAD_MULTIPLE`.

use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::{Slots, lock};
use crate::abi::{Handle, Kind};
use crate::errors::Result;

/// Relaxed: it changes only in an init call, which the program orders before the calls of its other threads.
static THREADED: AtomicBool = AtomicBool::new(true);

/// # Safety
/// From now on no two MPI calls that use a [`Table`] run at the same time.
pub unsafe fn promise_one_caller() {
    THREADED.store(false, Ordering::Relaxed);
}

/// Takes back [`promise_one_caller`].
///
/// # Safety
/// No other MPI call is running, on any thread.
pub unsafe fn allow_many_callers() {
    THREADED.store(true, Ordering::Relaxed);
}

/// The slots of one kind of object, for a `static`.
///
/// The closures that its methods take must not call MPI, a callback or a destructor that does.
pub struct Table<K, T> {
    turn: Mutex<()>,
    slots: UnsafeCell<Slots<K, T>>,
}

// SAFETY: `slots` is reached only while `turn` is held, or under the promise of one caller.
unsafe impl<K, T: Send> Sync for Table<K, T> {}

impl<K: Kind, T> Table<K, T> {
    pub const fn new() -> Self {
        Table { turn: Mutex::new(()), slots: UnsafeCell::new(Slots::new()) }
    }

    #[inline(always)]
    fn in_turn<R>(&self, action: impl FnOnce() -> R) -> R {
        if THREADED.load(Ordering::Relaxed) {
            let _turn = lock(&self.turn);
            action()
        } else {
            action()
        }
    }

    #[inline(always)]
    pub fn read<R>(&self, action: impl FnOnce(&Slots<K, T>) -> R) -> R {
        // SAFETY: no other thread is here, and `action` does not come back here.
        self.in_turn(
            #[inline(always)]
            || action(unsafe { &*self.slots.get() }),
        )
    }

    #[inline(always)]
    pub fn write<R>(&self, action: impl FnOnce(&mut Slots<K, T>) -> R) -> R {
        // SAFETY: as in `read`.
        self.in_turn(
            #[inline(always)]
            || action(unsafe { &mut *self.slots.get() }),
        )
    }
}

/// A table of objects that outlive their handles while something uses them.
pub type Objects<K, T> = Table<K, Arc<T>>;

impl<K: Kind, T> Objects<K, T> {
    pub fn insert(&self, make: impl FnOnce(Handle<K>) -> T) -> Result<Handle<K>> {
        self.write(|slots| slots.insert(|handle| Arc::new(make(handle))))
    }

    /// The object, for the length of this call.
    #[inline(always)]
    pub fn find(&self, handle: Handle<K>) -> Option<Ref<T>> {
        if THREADED.load(Ordering::Relaxed) {
            return self.find_counted(handle);
        }
        // SAFETY: there is one caller.
        unsafe { &*self.slots.get() }.find(handle).map(Ref::uncounted)
    }

    /// Another thread may free the handle while this one waits in its call.
    #[inline(never)]
    fn find_counted(&self, handle: Handle<K>) -> Option<Ref<T>> {
        self.read(|slots| slots.find(handle).cloned()).map(Ref::counted)
    }

    #[inline(always)]
    pub fn get(&self, handle: Handle<K>) -> Result<Ref<T>> {
        self.find(handle).ok_or_else(|| handle.invalid())
    }

    /// Has a valid handle stand for another object. No [`Ref`] to the old one may be in use, as after `remove`.
    pub fn replace(&self, handle: Handle<K>, object: T) -> Option<Arc<T>> {
        let object = Arc::new(object);
        self.write(|slots| Some(std::mem::replace(slots.get_mut(handle).ok()?, object.clone())))
    }

    pub fn remove(&self, handle: Handle<K>) -> Result<Arc<T>> {
        self.write(|slots| slots.remove(handle))
    }
}

/// An object that a call is using. It may hold no count, so take [`Ref::share`] to keep the object past the call,
/// past the removal of its handle, or across a callback, which may free it.
pub struct Ref<T> {
    object: ManuallyDrop<Arc<T>>,
    counted: bool,
}

impl<T> Ref<T> {
    fn counted(object: Arc<T>) -> Self {
        Ref { object: ManuallyDrop::new(object), counted: true }
    }

    #[inline(always)]
    fn uncounted(object: &Arc<T>) -> Self {
        // SAFETY: the copy is never dropped, and is used only while the original lives, as the type describes.
        Ref { object: ManuallyDrop::new(unsafe { std::ptr::read(object) }), counted: false }
    }

    #[inline(always)]
    pub fn predefined(object: &'static Arc<T>) -> Self {
        Ref::uncounted(object)
    }

    pub fn share(&self) -> Arc<T> {
        Arc::clone(&self.object)
    }
}

impl<T> Deref for Ref<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T> Drop for Ref<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.counted {
            // SAFETY: this reference owns a count, and is not used again.
            release(unsafe { ManuallyDrop::take(&mut self.object) });
        }
    }
}

/// Out of line and by value, so that a reference needs no place on the stack.
#[inline(never)]
fn release<T>(object: Arc<T>) {
    drop(object);
}
