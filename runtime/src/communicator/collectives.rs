//! The collectives that move data unchanged.

use super::in_place;
use crate::{Communicator, Result, Sink, Source};
use ringmesh_engine::region::{readable, writable};
use ringmesh_engine::{Buffer, Call, Collective};

/// Collectives that move data.
///
/// A buffer of one block for each rank holds them in the order of the ranks, all of one length. A buffer that only the
/// root uses may be empty on the other ranks. Each buffer may have a layout of its own.
impl Communicator {
    /// Returns once all ranks have called it.
    ///
    /// MPI: `MPI_Barrier`.
    #[track_caller]
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        self.run(Call::here("barrier"), &Collective::Barrier)
    }

    /// Copies the root's `data` into that of the other ranks.
    ///
    /// MPI: `MPI_Bcast`.
    #[track_caller]
    #[inline]
    pub fn broadcast(&self, data: &mut (impl Sink + ?Sized), root: usize) -> Result<()> {
        let call = Call::here("broadcast");
        // SAFETY: the collective has ended when the call returns.
        self.run(call, &unsafe { in_place::broadcast(self, call, data, root) }?)
    }

    /// Collects each rank's `input` as a block of the root's `output`.
    ///
    /// MPI: `MPI_Gather`.
    #[track_caller]
    pub fn gather<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        root: usize,
    ) -> Result<()> {
        let call = Call::here("gather");
        let root = self.peer(call, "root", root)?;
        self.copy(call, input, output, |input, output| Collective::Gather { input: Some(input), output, root })
    }

    /// As [`gather`](Self::gather), where the root's block is in its `data` already. The others' `data` is one block.
    ///
    /// MPI: `MPI_Gather` with `MPI_IN_PLACE`.
    #[track_caller]
    pub fn gather_in_place(&self, data: &mut (impl Sink + ?Sized), root: usize) -> Result<()> {
        let call = Call::here("gather");
        // SAFETY: the collective has ended when the call returns.
        self.run(call, &unsafe { in_place::gather(self, call, data, root) }?)
    }

    /// Hands each rank its block of the root's `input`.
    ///
    /// MPI: `MPI_Scatter`.
    #[track_caller]
    pub fn scatter<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        root: usize,
    ) -> Result<()> {
        let call = Call::here("scatter");
        let root = self.peer(call, "root", root)?;
        self.copy(call, input, output, |input, output| Collective::Scatter { input, output: Some(output), root })
    }

    /// As [`scatter`](Self::scatter), where the root's block stays in its `data`. The others' `data` is one block.
    ///
    /// MPI: `MPI_Scatter` with `MPI_IN_PLACE`.
    #[track_caller]
    pub fn scatter_in_place(&self, data: &mut (impl Sink + ?Sized), root: usize) -> Result<()> {
        let call = Call::here("scatter");
        // SAFETY: the collective has ended when the call returns.
        self.run(call, &unsafe { in_place::scatter(self, call, data, root) }?)
    }

    /// Collects each rank's `input` as a block of every rank's `output`.
    ///
    /// MPI: `MPI_Allgather`.
    #[track_caller]
    #[inline]
    pub fn allgather<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
    ) -> Result<()> {
        let collective = |input, output| Collective::Allgather { input: Some(input), output };
        self.copy(Call::here("allgather"), input, output, collective)
    }

    /// As [`allgather`](Self::allgather), where each rank's own block is in `data` already.
    ///
    /// MPI: `MPI_Allgather` with `MPI_IN_PLACE`.
    #[track_caller]
    #[inline]
    pub fn allgather_in_place(&self, data: &mut (impl Sink + ?Sized)) -> Result<()> {
        let call = Call::here("allgather");
        // SAFETY: the collective has ended when the call returns.
        self.run(call, &unsafe { in_place::allgather(self, call, data) }?)
    }

    /// Block `j` of rank `i`'s `input` becomes block `i` of rank `j`'s `output`.
    ///
    /// MPI: `MPI_Alltoall`.
    #[track_caller]
    #[inline]
    pub fn alltoall<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
    ) -> Result<()> {
        let collective = |input, output| Collective::AllToAll { input: Some(input), output };
        self.copy(Call::here("alltoall"), input, output, collective)
    }

    /// As [`alltoall`](Self::alltoall), with `data` as both input and output.
    ///
    /// MPI: `MPI_Alltoall` with `MPI_IN_PLACE`.
    #[track_caller]
    pub fn alltoall_in_place(&self, data: &mut (impl Sink + ?Sized)) -> Result<()> {
        let call = Call::here("alltoall");
        // SAFETY: the collective has ended when the call returns.
        self.run(call, &unsafe { in_place::alltoall(self, call, data) }?)
    }

    /// `collective` must use its first buffer as an input only.
    #[inline(always)]
    pub(crate) fn copy(
        &self,
        call: Call,
        input: &(impl Source + ?Sized),
        output: &mut (impl Sink + ?Sized),
        collective: impl FnOnce(Buffer, Buffer) -> Collective,
    ) -> Result<()> {
        // SAFETY: the collective has ended when the call returns.
        self.run(call, &unsafe { collective(readable(input)?, writable(output)?) })
    }
}
