//! Memory that a stream shares with its user.

use std::borrow::Cow;
use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ringmesh_datatypes::{Items, Region};

use crate::{Receivable, Result};
use ringmesh_engine::stream::Queue;

/// Values that the calls of one [`Stream`](crate::Stream) may use. Looking at them waits for those calls.
///
/// Queued calls share the ownership, so dropping or forgetting a buffer is safe at any time.
pub struct StreamBuffer<T> {
    shared: Arc<Shared<T>>,
}

struct Shared<T> {
    /// A leaked box. No reference to it exists while a call may write it, and no mutable one while a call may read it.
    values: NonNull<[T]>,
    usage: Usage,
}

// SAFETY: it owns the values as a box does, and `StreamBuffer` orders all access.
unsafe impl<T: Send> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and no call is left that uses it.
        drop(unsafe { Box::from_raw(self.values.as_ptr()) });
    }
}

/// A buffer's stream, and how far that must get before the buffer is free.
pub struct Usage {
    pub(super) queue: Queue,
    until: AtomicU64,
}

impl Usage {
    /// To be called after queuing a call, while the buffer is still borrowed for it.
    pub(super) fn extend(&self) {
        self.until.fetch_max(self.queue.position(), Relaxed);
    }

    fn wait(&self) -> Result<()> {
        self.queue.wait_for(self.until.load(Relaxed))
    }
}

/// A share in a buffer of any type.
pub type Share = Arc<dyn AsRef<Usage> + Send + Sync>;

impl<T> AsRef<Usage> for Shared<T> {
    fn as_ref(&self) -> &Usage {
        &self.usage
    }
}

impl<T: Receivable> StreamBuffer<T> {
    pub(super) fn new(queue: Queue, values: Vec<T>) -> Self {
        let values = NonNull::from(Box::leak(values.into_boxed_slice()));
        Self { shared: Arc::new(Shared { values, usage: Usage { queue, until: 0.into() } }) }
    }

    /// Waits for the calls that use it, and gives the values. It fails as [`synchronize`] would.
    ///
    /// [`synchronize`]: crate::Stream::synchronize
    pub fn read(&self) -> Result<&[T]> {
        self.shared.usage.wait()?;
        // SAFETY: the calls that write have ended, and queuing another takes a mutable borrow.
        Ok(unsafe { self.shared.values.as_ref() })
    }

    /// As [`read`](Self::read), to change the values.
    pub fn write(&mut self) -> Result<&mut [T]> {
        self.shared.usage.wait()?;
        // SAFETY: all calls that use it have ended, and queuing another takes a borrow.
        Ok(unsafe { &mut *self.shared.values.as_ptr() })
    }

    /// Where the values lie. It makes no reference to them, since a call may be at work there.
    pub(super) fn region(&self) -> Region<'static> {
        let (base, count) = (self.shared.values.as_ptr().cast(), self.shared.values.len());
        Region { base, count, items: Items::Typed(Cow::Borrowed(T::datatype())) }
    }
}

impl<T: Send + Sync + 'static> StreamBuffer<T> {
    pub(super) fn share(&self) -> Share {
        self.shared.clone()
    }
}

impl<T> fmt::Debug for StreamBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("StreamBuffer").field("len", &self.shared.values.len()).finish_non_exhaustive()
    }
}
