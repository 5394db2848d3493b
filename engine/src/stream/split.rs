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
    choices: Arc<[[AtomicI64; 2]]>,
}

impl Split {
    /// The split, and the task that must have succeeded before [`Self::finish`].
    pub fn new(parent: &Comm, call: Call, color: Option<u32>, key: i64) -> (Self, Task) {
        let own = |_| [color.map_or(-1, i64::from), key].map(AtomicI64::new);
        let choices: Arc<[_]> = (0..parent.size()).map(own).collect();
        // SAFETY: the task keeps the memory, and only `finish` reads it.
        let output = unsafe { Buffer::of(choices.as_ptr().cast(), 2 * choices.len(), Basic::I64) };
        let work = Work::Collective(Collective::Allgather { input: None, output });
        let task = Task { comm: parent.clone(), call, work, queue: None, keep: Some(Box::new(choices.clone())) };
        (Self { parent: parent.clone(), choices }, task)
    }

    /// The communicator of this rank's colour.
    pub fn finish(self) -> Option<Comm> {
        let choices = self.choices.iter().map(|choice| choice.each_ref().map(|word| word.load(Relaxed)));
        self.parent.split_by(&Vec::from_iter(choices), |color| color >= 0)
    }
}
