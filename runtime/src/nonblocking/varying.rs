//! The nonblocking forms of the collectives whose blocks differ in length.

use ringmesh_engine::{Call, Collective};

use super::Operation;
use crate::communicator::varying::Blocks;
use crate::{Communicator, Pending, Reduction, Request, Result, Scope, Sink, Source};

/// Nonblocking collectives with a count for each rank. The request gives back the input and the output.
impl Communicator {
    /// Starts [`gather_varying`](Self::gather_varying).
    ///
    /// MPI: `MPI_Igatherv`.
    #[track_caller]
    pub fn start_gather_varying<I: Source + Send, O: Sink<Element = I::Element> + Send>(
        &self,
        input: I,
        output: O,
        counts: &[usize],
        root: usize,
    ) -> Result<Request<(I, O)>> {
        let call = Call::here("start_gather_varying");
        self.start_on_blocks(call, input, output, |blocks| blocks.gather(counts, root))
    }

    /// Starts [`scatter_varying`](Self::scatter_varying).
    ///
    /// MPI: `MPI_Iscatterv`.
    #[track_caller]
    pub fn start_scatter_varying<I: Source + Send, O: Sink<Element = I::Element> + Send>(
        &self,
        input: I,
        counts: &[usize],
        output: O,
        root: usize,
    ) -> Result<Request<(I, O)>> {
        let call = Call::here("start_scatter_varying");
        self.start_on_blocks(call, input, output, |blocks| blocks.scatter(counts, root))
    }

    /// Starts [`allgather_varying`](Self::allgather_varying).
    ///
    /// MPI: `MPI_Iallgatherv`.
    #[track_caller]
    pub fn start_allgather_varying<I: Source + Send, O: Sink<Element = I::Element> + Send>(
        &self,
        input: I,
        output: O,
        counts: &[usize],
    ) -> Result<Request<(I, O)>> {
        let call = Call::here("start_allgather_varying");
        self.start_on_blocks(call, input, output, |blocks| blocks.allgather(counts))
    }

    /// Starts [`alltoall_varying`](Self::alltoall_varying).
    ///
    /// MPI: `MPI_Ialltoallv`.
    #[track_caller]
    pub fn start_alltoall_varying<I: Source + Send, O: Sink<Element = I::Element> + Send>(
        &self,
        input: I,
        input_counts: &[usize],
        output: O,
        output_counts: &[usize],
    ) -> Result<Request<(I, O)>> {
        let call = Call::here("start_alltoall_varying");
        self.start_on_blocks(call, input, output, |blocks| blocks.alltoall(input_counts, output_counts))
    }

    /// Starts [`reduce_scatter_varying`](Self::reduce_scatter_varying).
    ///
    /// MPI: `MPI_Ireduce_scatter`.
    #[track_caller]
    pub fn start_reduce_scatter_varying<I: Source + Send, O: Sink<Element = I::Element> + Send>(
        &self,
        input: I,
        counts: &[usize],
        output: O,
        op: impl Reduction<I::Element>,
    ) -> Result<Request<(I, O)>> {
        let call = Call::here("start_reduce_scatter_varying");
        let reducer = self.reducer(call, op, &input)?;
        self.start_on_blocks(call, input, output, |blocks| blocks.reduce_scatter(counts, reducer))
    }

    pub(crate) fn start_on_blocks<I: Source + Send, O: Sink<Element = I::Element> + Send>(
        &self,
        call: Call,
        input: I,
        output: O,
        collective: impl FnOnce(Blocks) -> Result<Collective>,
    ) -> Result<Request<(I, O)>> {
        Request::start(self, call, (input, output), |(input, output)| {
            // SAFETY: the request keeps the buffers.
            collective(unsafe { Blocks::new(self, call, input, output) }?).map(Operation::Collective)
        })
    }
}

impl<'env> Scope<'env> {
    /// Starts [`gather_varying`](Communicator::gather_varying).
    ///
    /// MPI: `MPI_Igatherv`.
    #[track_caller]
    pub fn gather_varying<I: Source + ?Sized>(
        &self,
        input: &'env I,
        output: &'env mut (impl Sink<Element = I::Element> + ?Sized),
        counts: &[usize],
        root: usize,
    ) -> Result<Pending<'_>> {
        let call = Call::here("gather_varying");
        self.start_on_blocks(call, input, output, |blocks| blocks.gather(counts, root))
    }

    /// Starts [`scatter_varying`](Communicator::scatter_varying).
    ///
    /// MPI: `MPI_Iscatterv`.
    #[track_caller]
    pub fn scatter_varying<I: Source + ?Sized>(
        &self,
        input: &'env I,
        counts: &[usize],
        output: &'env mut (impl Sink<Element = I::Element> + ?Sized),
        root: usize,
    ) -> Result<Pending<'_>> {
        let call = Call::here("scatter_varying");
        self.start_on_blocks(call, input, output, |blocks| blocks.scatter(counts, root))
    }

    /// Starts [`allgather_varying`](Communicator::allgather_varying).
    ///
    /// MPI: `MPI_Iallgatherv`.
    #[track_caller]
    pub fn allgather_varying<I: Source + ?Sized>(
        &self,
        input: &'env I,
        output: &'env mut (impl Sink<Element = I::Element> + ?Sized),
        counts: &[usize],
    ) -> Result<Pending<'_>> {
        let call = Call::here("allgather_varying");
        self.start_on_blocks(call, input, output, |blocks| blocks.allgather(counts))
    }

    /// Starts [`alltoall_varying`](Communicator::alltoall_varying).
    ///
    /// MPI: `MPI_Ialltoallv`.
    #[track_caller]
    pub fn alltoall_varying<I: Source + ?Sized>(
        &self,
        input: &'env I,
        input_counts: &[usize],
        output: &'env mut (impl Sink<Element = I::Element> + ?Sized),
        output_counts: &[usize],
    ) -> Result<Pending<'_>> {
        let call = Call::here("alltoall_varying");
        self.start_on_blocks(call, input, output, |blocks| blocks.alltoall(input_counts, output_counts))
    }

    /// Starts [`reduce_scatter_varying`](Communicator::reduce_scatter_varying).
    ///
    /// MPI: `MPI_Ireduce_scatter`.
    #[track_caller]
    pub fn reduce_scatter_varying<I: Source + ?Sized>(
        &self,
        input: &'env I,
        counts: &[usize],
        output: &'env mut (impl Sink<Element = I::Element> + ?Sized),
        op: impl Reduction<I::Element>,
    ) -> Result<Pending<'_>> {
        let call = Call::here("reduce_scatter_varying");
        let reducer = self.communicator.reducer(call, op, input)?;
        self.start_on_blocks(call, input, output, |blocks| blocks.reduce_scatter(counts, reducer))
    }

    fn start_on_blocks<I: Source + ?Sized>(
        &self,
        call: Call,
        input: &'env I,
        output: &'env mut (impl Sink<Element = I::Element> + ?Sized),
        collective: impl FnOnce(Blocks) -> Result<Collective>,
    ) -> Result<Pending<'_>> {
        // SAFETY: the buffers are borrowed for longer than the scope, which ends all its operations.
        let collective = collective(unsafe { Blocks::new(self.communicator, call, input, output) }?)?;
        self.start(call, &Operation::Collective(collective))
    }
}
