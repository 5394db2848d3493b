//! Requests for sends that ended in the call that started them, as short ones do. They need no entry in the table.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::RequestHandle;

/// The handles that follow those of every kind in a table.
const FIRST: usize = 0x6000_0000;
const COUNT: usize = 1 << 24;

/// They differ from each other, for tools and bindings that keep something for each request.
#[inline(always)]
pub(super) fn handle() -> RequestHandle {
    static LATEST: AtomicU32 = AtomicU32::new(0);
    // An atomic addition would wait for the message's stores, and such a send has no result that two threads with one number could lose.
    let number = LATEST.load(Relaxed).wrapping_add(1);
    LATEST.store(number, Relaxed);
    RequestHandle::new(FIRST + number as usize % COUNT)
}

#[inline(always)]
pub(super) fn is(handle: RequestHandle) -> bool {
    (FIRST..FIRST + COUNT).contains(&handle.value())
}
