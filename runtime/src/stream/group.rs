//! Calls that start together.

use std::fmt;
use std::marker::PhantomData;

use ringmesh_datatypes::Region;

use super::buffer::Share;
use super::{Borrowed, Input, Output, Queued};
use crate::reduction::sealed::Reduction;
use crate::{Communicator, Error, ErrorKind, Op, Result};
use ringmesh_engine::region::of_region;
use ringmesh_engine::stream::{self, Queue, Task, Work};
use ringmesh_engine::{Buffer, Call, Collective, Reducer, type_check};

/// Calls that start together and run concurrently, on any communicators.
///
/// So its sends and receives cannot deadlock, whatever their order, and one thread can act for several ranks. Short
/// messages to one peer travel together, which makes many small reductions much faster and changes no result.
///
/// Adding a call starts nothing. If an argument is refused, [`run`](Self::run) or [`enqueue`](Self::enqueue) says so.
///
/// ```
/// # ringmesh::testing::run(3, |world| {
/// let (rank, mut total, mut from_left) = (world.rank(), 1, 0);
/// ringmesh::Group::new()
///     .receive(&world, &mut from_left, (rank + 2) % 3, 0)
///     .send(&world, &rank, (rank + 1) % 3, 0)
///     .allreduce_in_place(&world, &mut total, ringmesh::Op::Sum)
///     .run()?;
/// assert_eq!((total, (from_left + 1) % 3), (3, rank));
/// # Ok(()) });
/// ```
///
/// Its buffers stay borrowed, so no call can write one that another call of the group uses:
///
/// ```compile_fail,E0502
/// # ringmesh::testing::run(1, |world| {
/// let mut value = 1;
/// ringmesh::Group::new().send(&world, &value, 0, 0).receive(&world, &mut value, 0, 0).run()
/// # });
/// ```
#[must_use = "a group does nothing until it is run or enqueued"]
pub struct Group<'a, M = Borrowed> {
    queue: Option<Queue>,
    tasks: Vec<Task>,
    shares: Vec<Share>,
    refusal: Option<Error>,
    borrows: PhantomData<(&'a mut (), M)>,
}

/// A call that is being added.
struct Adding<'a> {
    on: &'a Communicator,
    call: Call,
    queue: &'a Option<Queue>,
    shares: &'a mut Vec<Share>,
}

impl Adding<'_> {
    fn buffer(&mut self, (region, share): (Region, Option<Share>)) -> Result<Buffer> {
        if share.as_deref().map(|share| &share.as_ref().queue) != self.queue.as_ref() {
            let error = Error::new(ErrorKind::InvalidArgument, "a buffer belongs to another stream");
            return Err(self.on.blame(self.call, error));
        }
        self.shares.extend(share);
        // SAFETY: the group borrows the memory, mutably if it writes it. `run` ends all calls within that borrow.
        // A queued call keeps its share until it ends, and meanwhile only this stream's later calls can reach it.
        Ok(unsafe { of_region(&region) })
    }

    fn reduced<T>(&mut self, memory: (Region, Option<Share>), op: Op) -> Result<(Buffer, Reducer)> {
        let reducer =
            Reduction::<T>::reducer(&op, self.on, &memory.0).map_err(|error| self.on.blame(self.call, error))?;
        Ok((self.buffer(memory)?, reducer))
    }

    fn root(&self, root: usize) -> Result<u32> {
        self.on.peer(self.call, "root", root)
    }

    fn address(&self, rank: usize, tag: u32) -> Result<(u32, i32)> {
        Ok((self.on.peer(self.call, "rank", rank)?, self.on.tag(self.call, tag)?))
    }
}

impl Group<'_> {
    /// An empty group.
    pub fn new() -> Self {
        Self::on(None)
    }

    /// Starts all calls, and returns the first failure once all have ended. The group is then empty.
    pub fn run(&mut self) -> Result<()> {
        self.submit()
    }
}

impl Default for Group<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl Group<'_, Queued> {
    /// Puts the calls on the stream, to start once its earlier ones have ended. The group is then empty.
    pub fn enqueue(&mut self) -> Result<()> {
        let outcome = self.submit();
        self.shares.drain(..).for_each(|share| (*share).as_ref().extend());
        outcome
    }
}

impl<'a, M> Group<'a, M> {
    pub(super) fn on(queue: Option<Queue>) -> Self {
        Self { queue, tasks: Vec::new(), shares: Vec::new(), refusal: None, borrows: PhantomData }
    }

    fn add(&mut self, on: &Communicator, call: Call, describe: impl FnOnce(&mut Adding) -> Result<Work>) -> &mut Self {
        let earlier = self.shares.len();
        match describe(&mut Adding { on, call, queue: &self.queue, shares: &mut self.shares }) {
            Ok(work) => {
                let keep = Box::new((on.clone(), self.shares[earlier..].to_vec()));
                self.tasks.push(Task {
                    comm: on.comm().clone(),
                    call,
                    work,
                    queue: self.queue.clone(),
                    keep: Some(keep),
                });
            }
            Err(error) => _ = self.refusal.get_or_insert(error),
        }
        self
    }

    fn submit(&mut self) -> Result<()> {
        let tasks = std::mem::take(&mut self.tasks);
        self.refusal.take().map_or_else(|| stream::submit(tasks), Err)
    }

    /// Adds a [`Communicator::send`]. A send to oneself needs its receive in this group.
    #[track_caller]
    pub fn send(&mut self, on: &Communicator, data: &'a (impl Input<M> + ?Sized), to: usize, tag: u32) -> &mut Self {
        self.add(on, Call::here("send"), |call| {
            let (to, tag) = call.address(to, tag)?;
            Ok(Work::Send { input: type_check::tagged(call.buffer(data.memory()?)?), to, tag })
        })
    }

    /// Adds a receive. There is no status to tell a length, so a message that does not fill `into` exactly is an error.
    #[track_caller]
    pub fn receive(
        &mut self,
        on: &Communicator,
        into: &'a mut (impl Output<M> + ?Sized),
        from: usize,
        tag: u32,
    ) -> &mut Self {
        self.add(on, Call::here("receive"), |call| {
            let (from, tag) = call.address(from, tag)?;
            Ok(Work::Receive { output: on.expecting(call.buffer(into.memory_mut()?)?), from, tag })
        })
    }

    /// Adds a [`Communicator::allreduce`].
    #[track_caller]
    pub fn allreduce<I: Input<M> + ?Sized>(
        &mut self,
        on: &Communicator,
        input: &'a I,
        output: &'a mut (impl Output<M, Element = I::Element> + ?Sized),
        op: Op,
    ) -> &mut Self {
        self.add(on, Call::here("allreduce"), |call| {
            let ((input, reducer), output) =
                (call.reduced::<I::Element>(input.memory()?, op)?, call.buffer(output.memory_mut()?)?);
            Ok(Work::Collective(Collective::Allreduce { input: Some(input), output, reducer }))
        })
    }

    /// Adds a [`Communicator::allreduce_in_place`].
    #[track_caller]
    pub fn allreduce_in_place<D: Output<M> + ?Sized>(
        &mut self,
        on: &Communicator,
        data: &'a mut D,
        op: Op,
    ) -> &mut Self {
        self.add(on, Call::here("allreduce"), |call| {
            let (output, reducer) = call.reduced::<D::Element>(data.memory_mut()?, op)?;
            Ok(Work::Collective(Collective::Allreduce { input: None, output, reducer }))
        })
    }

    /// Adds a [`Communicator::reduce`].
    #[track_caller]
    pub fn reduce<I: Input<M> + ?Sized>(
        &mut self,
        on: &Communicator,
        input: &'a I,
        output: &'a mut (impl Output<M, Element = I::Element> + ?Sized),
        op: Op,
        root: usize,
    ) -> &mut Self {
        self.add(on, Call::here("reduce"), |call| {
            let ((input, reducer), output) =
                (call.reduced::<I::Element>(input.memory()?, op)?, call.buffer(output.memory_mut()?)?);
            Ok(Work::Collective(Collective::Reduce { input: Some(input), output, reducer, root: call.root(root)? }))
        })
    }

    /// Adds a [`Communicator::reduce_scatter`].
    #[track_caller]
    pub fn reduce_scatter<I: Input<M> + ?Sized>(
        &mut self,
        on: &Communicator,
        input: &'a I,
        output: &'a mut (impl Output<M, Element = I::Element> + ?Sized),
        op: Op,
    ) -> &mut Self {
        self.add(on, Call::here("reduce_scatter"), |call| {
            let ((input, reducer), output) =
                (call.reduced::<I::Element>(input.memory()?, op)?, call.buffer(output.memory_mut()?)?);
            let (input, counts) = (Some(input), None);
            Ok(Work::Collective(Collective::ReduceScatter { input, output, reducer, counts, at_front: false }))
        })
    }

    /// Adds a [`Communicator::broadcast`].
    #[track_caller]
    pub fn broadcast(&mut self, on: &Communicator, data: &'a mut (impl Output<M> + ?Sized), root: usize) -> &mut Self {
        self.add(on, Call::here("broadcast"), |call| {
            Ok(Work::Collective(Collective::Broadcast {
                buffer: call.buffer(data.memory_mut()?)?,
                root: call.root(root)?,
            }))
        })
    }

    /// Adds a [`Communicator::gather`].
    #[track_caller]
    pub fn gather<I: Input<M> + ?Sized>(
        &mut self,
        on: &Communicator,
        input: &'a I,
        output: &'a mut (impl Output<M, Element = I::Element> + ?Sized),
        root: usize,
    ) -> &mut Self {
        self.add(on, Call::here("gather"), |call| {
            let (input, output) = (call.buffer(input.memory()?)?, call.buffer(output.memory_mut()?)?);
            Ok(Work::Collective(Collective::Gather { input: Some(input), output, root: call.root(root)? }))
        })
    }

    /// Adds a [`Communicator::scatter`].
    #[track_caller]
    pub fn scatter<I: Input<M> + ?Sized>(
        &mut self,
        on: &Communicator,
        input: &'a I,
        output: &'a mut (impl Output<M, Element = I::Element> + ?Sized),
        root: usize,
    ) -> &mut Self {
        self.add(on, Call::here("scatter"), |call| {
            let (input, output) = (call.buffer(input.memory()?)?, call.buffer(output.memory_mut()?)?);
            Ok(Work::Collective(Collective::Scatter { input, output: Some(output), root: call.root(root)? }))
        })
    }

    /// Adds a [`Communicator::allgather`].
    #[track_caller]
    pub fn allgather<I: Input<M> + ?Sized>(
        &mut self,
        on: &Communicator,
        input: &'a I,
        output: &'a mut (impl Output<M, Element = I::Element> + ?Sized),
    ) -> &mut Self {
        self.add(on, Call::here("allgather"), |call| {
            let (input, output) = (call.buffer(input.memory()?)?, call.buffer(output.memory_mut()?)?);
            Ok(Work::Collective(Collective::Allgather { input: Some(input), output }))
        })
    }

    /// Adds a [`Communicator::alltoall`].
    #[track_caller]
    pub fn alltoall<I: Input<M> + ?Sized>(
        &mut self,
        on: &Communicator,
        input: &'a I,
        output: &'a mut (impl Output<M, Element = I::Element> + ?Sized),
    ) -> &mut Self {
        self.add(on, Call::here("alltoall"), |call| {
            let (input, output) = (call.buffer(input.memory()?)?, call.buffer(output.memory_mut()?)?);
            Ok(Work::Collective(Collective::AllToAll { input: Some(input), output }))
        })
    }
}

impl<M> fmt::Debug for Group<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Group").field("calls", &self.tasks.len()).finish_non_exhaustive()
    }
}
