//! Splitting a communicator as a call of a group, so that one thread can do it for several ranks.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use ringmesh_datatypes::Basic;

use super::{Task, Work};
use crate::{Buffer, Call, Collective, Comm};

/// A split whose ranks have yet to hear each other's colours and keys.
pub struct Split {
    parent: Comm,
    /// Atomic only so that the task may write them while they are shared.
    wishes: Arc<[[AtomicI64; 2]]>,
}

impl Split {
    /// The split, and the task that must have succeeded before [`Self::finish`].
    pub fn new(parent: &Comm, call: Call, color: Option<u32>, key: i64) -> (Self, Task) {
        let own = |_| [color.map_or(-1, i64::from), key].map(AtomicI64::new);
        let wishes: Arc<[_]> = (0..parent.size()).map(own).collect();
        // SAFETY: the task keeps the memory, and only `finish` reads it.
        let output = unsafe { Buffer::of(wishes.as_ptr().cast(), 2 * wishes.len(), Basic::I64) };
        let work = Work::Collective(Collective::Allgather { input: None, output });
        let task = Task { comm: parent.clone(), call, work, queue: None, keep: Some(Box::new(wishes.clone())) };
        (Self { parent: parent.clone(), wishes }, task)
    }

    /// The communicator of this rank's colour.
    pub fn finish(self) -> Option<Comm> {
        let wishes = self.wishes.iter().map(|wish| wish.each_ref().map(|word| word.load(Relaxed)));
        self.parent.split_as_wished(&Vec::from_iter(wishes))
    }
}
