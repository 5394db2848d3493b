//! The calling thread's open group.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::panic::resume_unwind;
use std::thread;

use ringmesh_engine::stream::{self, Task};
use ringmesh_engine::{Engine, Error, ErrorKind, Result};

use crate::communicator;
use crate::handles::Handle;

/// Joining a job blocks until all ranks have, so each join of a group gets a thread.
pub struct Join {
    pub join: Box<dyn FnOnce() -> Result<Engine> + Send>,
    pub then: Box<dyn FnOnce(Engine) -> Result<()>>,
}

/// What the outermost End has to do.
#[derive(Default)]
pub struct Group {
    pub tasks: Vec<Task>,
    pub joins: Vec<Join>,
    /// Run once the tasks without a stream have succeeded.
    pub sequels: Vec<Box<dyn FnOnce() -> Result<()>>>,
    /// Destroyed last, even if the group is dropped.
    pub doomed: Vec<Handle>,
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

pub fn end() -> Result<()> {
    let unopened = || Error::new(ErrorKind::InvalidUsage, "this thread has not called ecclGroupStart");
    DEPTH.set(DEPTH.get().checked_sub(1).ok_or_else(unopened)?);
    if is_open() { Ok(()) } else { OPEN.with(|open| open.take()).map_or(Ok(()), Group::run) }
}

/// Lets `add` fill in the open group, or a group of its own that runs at once. An error dooms the open group.
pub fn add(add: impl FnOnce(&mut Group) -> Result<()>) -> Result<()> {
    if !is_open() {
        let mut group = Group::default();
        return add(&mut group).and_then(|()| group.run());
    }
    OPEN.with(|open| {
        let mut open = open.borrow_mut();
        let group = open.get_or_insert_default();
        add(group).inspect_err(|error| _ = group.refusal.get_or_insert_with(|| error.clone()))
    })
}

impl Group {
    fn run(self) -> Result<()> {
        let Self { tasks, joins, sequels, doomed, refusal } = self;
        let work = || stream::submit(tasks).and_then(|()| sequels.into_iter().try_for_each(|sequel| sequel()));
        let outcome = match refusal {
            Some(error) => {
                drop(work);
                Err(Error::new(error.kind(), format!("the group was dropped, because a call was refused: {error}")))
            }
            None if joins.is_empty() => work(),
            None => join_during(joins, work),
        };
        doomed.into_iter().map(communicator::destroy).fold(outcome, Result::and)
    }
}

fn join_during(joins: Vec<Join>, work: impl FnOnce() -> Result<()>) -> Result<()> {
    thread::scope(|scope| {
        let start = |Join { join, then }| (thread::Builder::new().spawn_scoped(scope, join), then);
        let joining: Vec<_> = joins.into_iter().map(start).collect();
        let outcome = work();
        let joined = joining.into_iter().map(|(thread, then)| {
            let thread =
                thread.map_err(|error| Error::new(ErrorKind::System, format!("cannot start a thread: {error}")))?;
            thread.join().unwrap_or_else(|panic| resume_unwind(panic)).and_then(then)
        });
        joined.fold(outcome, Result::and)
    })
}
