//! From a group's list of calls to batches that wait in their queues.

use std::any::Any;
use std::sync::{Arc, Mutex};

use super::batch::Batch;
use super::concurrent::{pipeline_of, run_pipelined};
use super::queue::Entry;
use super::work::unpaired;
use super::{Queue, Work, lock};
use crate::{Call, Comm, Error, ErrorKind, Result};

/// Held while a group enters its queues. Two groups that entered them in different orders would wait for each other.
static SUBMISSION: Mutex<()> = Mutex::new(());

/// One call of a group.
pub struct Task {
    /// Its communicator.
    pub comm: Comm,
    /// Its name in errors.
    pub call: Call,
    /// What it does.
    pub work: Work,
    /// Its stream. With none, [`submit`] waits for it.
    pub queue: Option<Queue>,
    /// Dropped once the call has let go of its buffers.
    pub keep: Option<Box<dyn Any + Send>>,
}

/// Communicators and streams that are tied to one another by some calls.
#[derive(Default)]
pub(super) struct Component {
    pub comms: Vec<Comm>,
    /// `None` stands for the calling thread.
    pub queues: Vec<Option<Queue>>,
    pub tasks: Vec<Task>,
}

impl Component {
    fn has_comm(&self, task: &Task) -> bool {
        self.comms.iter().any(|comm| task.is_on(comm))
    }

    fn has_queue(&self, task: &Task) -> bool {
        self.queues.contains(&task.queue)
    }
}

impl Task {
    pub(super) fn is_on(&self, comm: &Comm) -> bool {
        std::ptr::eq(self.comm.order(), comm.order())
    }

    fn refusal(&self, text: &str) -> Error {
        Error::new(ErrorKind::InvalidUsage, text).in_call(self.call, self.comm.engine().rank())
    }
}

/// Starts calls together. It returns once those with a stream are queued and the others are done.
/// If it refuses one call, it starts none.
pub fn submit(tasks: Vec<Task>) -> Result<()> {
    if let Some(comm) = pipeline_of(&tasks).filter(|_| tasks.iter().all(|task| task.queue.is_none())) {
        comm.order().give_way(true);
        return run_pipelined(comm, &tasks);
    }
    let components = connected_components(tasks);
    components.iter().try_for_each(check_pairs)?;
    let mut own = None;
    let submission = lock(&SUBMISSION);
    let mut tasks = components.iter().flat_map(|component| &component.tasks);
    if let Some(task) = tasks.find(|task| task.queue.as_ref().is_some_and(Queue::is_closed)) {
        return Err(task.refusal("its stream was destroyed before the group ended"));
    }
    let mut idle = Vec::new();
    for mut component in components {
        let queues = std::mem::take(&mut component.queues);
        let batch = Arc::new(Batch::new(component, queues.len()));
        for queue in queues {
            match queue {
                Some(queue) => idle.extend(queue.push(Entry::Batch(batch.clone())).then_some(queue)),
                None => own = Some(batch.clone()),
            }
        }
    }
    drop(submission);
    idle.iter().for_each(Queue::wake_worker);
    own.map_or(Ok(()), |batch| batch.arrive())
}

/// Runs `change` while no group is entering its queues.
pub(super) fn between_groups<T>(change: impl FnOnce() -> T) -> T {
    let _submission = lock(&SUBMISSION);
    change()
}

/// Waits until the calls that are queued on a communicator have ended, or are sure to fail without touching a buffer.
pub fn drain(comm: &Comm) {
    comm.order().drain();
}

/// Whether all calls that were queued on a communicator have ended.
pub fn is_drained(comm: &Comm) -> bool {
    comm.order().is_idle()
}

/// Why a communicator has failed, or else the first failure of a call of it that was on a stream.
pub fn failure_of(comm: &Comm) -> Option<Error> {
    comm.error().or_else(|| comm.order().failure())
}

/// Calls that share neither a communicator nor a stream, even by way of others, need not wait for one another.
fn connected_components(tasks: Vec<Task>) -> Vec<Component> {
    let mut components: Vec<Component> = Vec::new();
    for task in &tasks {
        let of_comm = components.iter().position(|component| component.has_comm(task));
        let of_queue = components.iter().position(|component| component.has_queue(task));
        match (of_comm, of_queue) {
            (None, None) => {
                let (comms, queues) = (vec![task.comm.clone()], vec![task.queue.clone()]);
                components.push(Component { comms, queues, tasks: Vec::new() });
            }
            (Some(component), None) => components[component].queues.push(task.queue.clone()),
            (None, Some(component)) => components[component].comms.push(task.comm.clone()),
            (Some(one), Some(other)) if one != other => {
                let merged = components.swap_remove(one.max(other));
                components[one.min(other)].comms.extend(merged.comms);
                components[one.min(other)].queues.extend(merged.queues);
            }
            _ => {}
        }
    }
    if let [only] = &mut components[..] {
        only.tasks = tasks;
        return components;
    }
    for task in tasks {
        let component = components.iter_mut().find(|component| component.has_comm(&task));
        component.expect("each communicator is in a component").tasks.push(task);
    }
    components
}

fn check_pairs(component: &Component) -> Result<()> {
    for comm in &component.comms {
        let mut own = component.tasks.iter().filter(|task| task.is_on(comm) && task.work.to_itself(comm) != 0);
        let surplus: isize = own.clone().map(|task| task.work.to_itself(comm)).sum();
        if let Some(task) = own.rfind(|task| task.work.to_itself(comm) == surplus.signum()) {
            return Err(unpaired(comm, task.call));
        }
    }
    Ok(())
}
