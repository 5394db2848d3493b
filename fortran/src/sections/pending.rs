//! Copies of array sections that belong to requests. Most programs have none, and pay one load for each call.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::staged::Staged;
use crate::handles::handle;
use crate::{Integer, c, lock, sentinels};

struct Entry {
    copies: Vec<Staged>,
    /// Whether the operation has started, and its result has yet to be delivered.
    active: bool,
}

static BY_REQUEST: Mutex<BTreeMap<i32, Entry>> = Mutex::new(BTreeMap::new());
static ANY: AtomicBool = AtomicBool::new(false);

#[inline]
fn any() -> bool {
    ANY.load(Ordering::Relaxed)
}

fn with_entries<T>(change: impl FnOnce(&mut BTreeMap<i32, Entry>) -> T) -> T {
    let mut entries = lock(&BY_REQUEST);
    let result = change(&mut entries);
    ANY.store(!entries.is_empty(), Ordering::Relaxed);
    result
}

pub(super) fn add(request: i32, copies: Vec<Staged>, active: bool) {
    with_entries(|entries| entries.insert(request, Entry { copies, active }));
}

/// Before `MPI_Start` and `MPI_Startall`.
#[inline]
pub fn restart(requests: &[Integer]) {
    if any() {
        with_entries(|entries| {
            for request in requests {
                if let Some(entry) = entries.get_mut(&request.get()).filter(|entry| !entry.active) {
                    entry.copies.iter_mut().for_each(Staged::fill);
                    entry.active = true;
                }
            }
        });
    }
}

/// Before `MPI_Request_free`. Also for each new request, whose handle may be that of one which C code has completed.
#[inline]
pub fn abandon(request: &Integer) {
    if any() {
        // Nothing tells when an active operation has finished with its copies.
        std::mem::forget(with_entries(|entries| entries.remove(&request.get())).filter(|entry| entry.active));
    }
}

/// Lives for a call that may complete some of the requests, and then delivers their results.
pub struct Delivery<'a>(Vec<(&'a Integer, Entry)>);

impl<'a> Delivery<'a> {
    #[inline]
    pub fn new(requests: &'a [Integer]) -> Self {
        Delivery(if any() { take(requests) } else { Vec::new() })
    }
}

impl Drop for Delivery<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.0.is_empty() {
            settle(std::mem::take(&mut self.0));
        }
    }
}

/// Taken out for the call, since another thread may get a completed request's handle at once.
#[cold]
fn take(requests: &[Integer]) -> Vec<(&Integer, Entry)> {
    with_entries(|entries| {
        requests.iter().filter_map(|request| Some((request, entries.remove(&request.get())?))).collect()
    })
}

#[cold]
fn settle(taken: Vec<(&Integer, Entry)>) {
    for (request, mut entry) in taken {
        if entry.active && is_complete(request) {
            entry.copies.iter_mut().for_each(Staged::deliver);
            entry.active = false;
        }
        if request.get() != c::REQUEST_NULL {
            add(request.get(), entry.copies, entry.active);
        }
    }
}

/// True also for the null request and an inactive one, which is what completion leaves behind.
fn is_complete(request: &Integer) -> bool {
    let mut complete = 0;
    // SAFETY: the pointer is to a live variable.
    unsafe { c::PMPI_Request_get_status(handle(request), &mut complete, sentinels::ignored_status()) };
    complete != 0
}
