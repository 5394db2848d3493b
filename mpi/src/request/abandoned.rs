//! Operations whose requests were freed before they ended. They may own memory that is still in use.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::Operation;
use crate::errors::Result;
use crate::objects::lock;

struct Abandoned {
    by_address: BTreeMap<usize, Arc<dyn Operation>>,
    /// How many the latest sweep left. The next waits for twice as many, so that freeing N requests takes time in N.
    left: usize,
}

static ABANDONED: Mutex<Abandoned> = Mutex::new(Abandoned { by_address: BTreeMap::new(), left: 0 });

/// Releases an operation now if it has ended, and otherwise some time after it does.
pub(super) fn add(operation: Arc<dyn Operation>) -> Result<()> {
    let mut abandoned = lock(&ABANDONED);
    if operation.blocker().is_none() {
        drop(abandoned);
        return operation.release();
    }
    abandoned.by_address.insert(Arc::as_ptr(&operation).addr(), operation);
    let is_due = abandoned.by_address.len() > 2 * abandoned.left;
    drop(abandoned);
    if is_due { release_ended() } else { Ok(()) }
}

/// Releases an operation that has just ended, if it was abandoned.
pub(super) fn release<T: Operation>(operation: &Arc<T>) -> Result<()> {
    let found = lock(&ABANDONED).by_address.remove(&Arc::as_ptr(operation).addr());
    found.map_or(Ok(()), |operation| operation.release())
}

/// Releases all that have ended.
pub fn release_ended() -> Result<()> {
    let mut abandoned = lock(&ABANDONED);
    let all = std::mem::take(&mut abandoned.by_address);
    let (ended, pending): (BTreeMap<_, _>, _) = all.into_iter().partition(|(_, it)| it.blocker().is_none());
    (abandoned.left, abandoned.by_address) = (pending.len(), pending);
    drop(abandoned);
    ended.values().map(|operation| operation.release()).fold(Ok(()), Result::and)
}
