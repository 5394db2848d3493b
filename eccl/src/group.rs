//! The calling thread's open group.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::mem::ManuallyDrop;

use ringmesh_engine::stream::{self, Task};
use ringmesh_engine::{Error, PendingJoin, Result};

use crate::abi::{Code, Place};
use crate::communicator::{self, COMMUNICATORS, Communicator};
use crate::config::Config;
use crate::error::misuse;
use crate::handles::Handle;

/// An init that has been checked.
pub struct Join {
    pub place: Place<Handle>,
    pub device: c_int,
    pub config: Config,
    pub start: Box<dyn FnOnce() -> Result<PendingJoin>>,
}

/// What the outermost End has to do.
#[derive(Default)]
pub struct Group {
    pub tasks: Vec<Task>,
    pub joins: Vec<Join>,
    /// Run once the tasks without a stream have succeeded.
    pub sequels: Vec<Box<dyn FnOnce() -> Result<()>>>,
    /// Finalized after those.
    pub finalized: Vec<Handle>,
    /// Destroyed last, even if the group is dropped.
    pub destroyed: Vec<Handle>,
    refusal: Option<Error>,
}

// Neither has a destructor, so exit handlers can still make calls.
thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static OPEN: ManuallyDrop<RefCell<Option<Group>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

#[inline(always)]
pub fn is_open() -> bool {
    DEPTH.get() != 0
}

pub fn start() {
    DEPTH.set(DEPTH.get() + 1);
}

/// Ends one level. The outermost gives the group, if it has any call.
pub fn close() -> Result<Option<Group>> {
    DEPTH.set(DEPTH.get().checked_sub(1).ok_or_else(|| misuse("this thread has not called ecclGroupStart"))?);
    Ok(if is_open() { None } else { OPEN.with(|open| open.take()) })
}

/// Lets `add` fill in the open group, or a group of its own that runs at once. After an error, the open group will not run.
pub fn add(add: impl FnOnce(&mut Group) -> Result<()>) -> Result<Code> {
    if !is_open() {
        let mut group = Group::default();
        return add(&mut group).and_then(|()| group.run());
    }
    OPEN.with(|open| {
        let mut open = open.borrow_mut();
        let group = open.get_or_insert_default();
        add(group).inspect_err(|error| _ = group.refusal.get_or_insert_with(|| error.clone()))?;
        Ok(Code::Success)
    })
}

impl Group {
    /// Gives `InProgress` if a communicator that does not block is still being made or finalized.
    pub fn run(mut self) -> Result<Code> {
        let destroyed = std::mem::take(&mut self.destroyed);
        let outcome = self.check().and_then(|()| self.run_calls());
        destroyed
            .into_iter()
            .map(communicator::destroy)
            .fold(outcome, |first, next| first.and_then(|code| next.and(Ok(code))))
    }

    pub fn check(&self) -> Result<()> {
        let dropped = |error: &Error| {
            Err(Error::new(error.kind(), format!("the group was dropped, because a call was refused: {error}")))
        };
        self.refusal.as_ref().map_or(Ok(()), dropped)
    }

    fn run_calls(self) -> Result<Code> {
        let Self { tasks, joins, sequels, finalized, .. } = self;
        let joining = Join::start_all(joins)?;
        let worked = stream::submit(tasks).and_then(|()| sequels.into_iter().try_for_each(|sequel| sequel()));
        let joined = joining.into_iter().map(|(place, handle)| finish_join(&place, handle));
        let rest = joined.chain(finalized.into_iter().map(communicator::finalize));
        rest.fold(worked.map(Code::from), |first, next| Ok(first?.max(next?)))
    }
}

impl Join {
    /// Each handle is valid from here on, so that another thread can abort the wait.
    fn start_all(joins: Vec<Join>) -> Result<Vec<(Place<Handle>, Handle)>> {
        let mut started = Vec::new();
        for Join { place, device, config, start } in joins {
            match start().and_then(|join| Communicator::joining(join, device, config)) {
                Ok(handle) => started.push((place, handle)),
                Err(error) => {
                    started.into_iter().for_each(|(_, handle)| _ = communicator::abort(handle));
                    return Err(error);
                }
            }
        }
        started.iter().for_each(|(place, handle)| place.set(*handle));
        Ok(started)
    }
}

/// Waits, unless the communicator does not block. One that blocks and has failed leaves null in its place.
fn finish_join(place: &Place<Handle>, handle: Handle) -> Result<Code> {
    let joined = match COMMUNICATORS.get(handle) {
        Ok(this) if !this.config.blocking => return Ok(Code::InProgress),
        Ok(this) => this.member().map(drop),
        Err(_) => Err(PendingJoin::cancelled()),
    };
    joined.map(Code::from).inspect_err(|_| {
        place.set(Handle::NULL);
        // It is gone already if an abort was the cause.
        let _ = communicator::abort(handle);
    })
}
