//! The collectives that combine data.

use super::in_place;
use crate::{Communicator, Op, Reduction, Result, Sink, Source};
use ringmesh_engine::{Call, Collective};

/// Collectives that combine the ranks' data, element by element.
///
/// `op` is an [`Op`], or a reference to a [`CustomOp`](crate::CustomOp). The result depends only on the
/// arguments, the placement of the ranks and the settings, never on timing.
impl Communicator {
    /// Combines all ranks' `input` into every rank's `output`.
    ///
    /// MPI: `MPI_Allreduce`.
    #[track_caller]
    #[inline]
    pub fn allreduce<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        op: impl Reduction<I::Element>,
    ) -> Result<()> {
        let call = Call::here("allreduce");
        let reducer = self.reducer(call, op, input)?;
        self.copy(call, input, output, |input, output| Collective::Allreduce { input: Some(input), output, reducer })
    }

    /// As [`allreduce`](Self::allreduce), with `data` as both input and output.
    ///
    /// MPI: `MPI_Allreduce` with `MPI_IN_PLACE`.
    #[track_caller]
    #[inline]
    pub fn allreduce_in_place<D: Sink + ?Sized>(&self, data: &mut D, op: impl Reduction<D::Element>) -> Result<()> {
        let call = Call::here("allreduce");
        // SAFETY: the collective has ended when the call returns.
        self.run(call, &unsafe { in_place::allreduce(self, call, data, op) }?)
    }

    /// Combines all ranks' `input` into the root's `output`. The others' `output` is not used, and may be empty.
    ///
    /// MPI: `MPI_Reduce`.
    #[track_caller]
    #[inline]
    pub fn reduce<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        op: impl Reduction<I::Element>,
        root: usize,
    ) -> Result<()> {
        let call = Call::here("reduce");
        let (reducer, root) = (self.reducer(call, op, input)?, self.peer(call, "root", root)?);
        self.copy(call, input, output, |input, output| Collective::Reduce { input: Some(input), output, reducer, root })
    }

    /// As [`reduce`](Self::reduce), with the result in the root's `data`. The others' stays as it is.
    ///
    /// MPI: `MPI_Reduce` with `MPI_IN_PLACE`.
    #[track_caller]
    pub fn reduce_in_place<D: Sink + ?Sized>(
        &self,
        data: &mut D,
        op: impl Reduction<D::Element>,
        root: usize,
    ) -> Result<()> {
        let call = Call::here("reduce");
        // SAFETY: the collective has ended when the call returns.
        self.run(call, &unsafe { in_place::reduce(self, call, data, op, root) }?)
    }

    /// Combines all ranks' `input`, which has a block for each rank, and gives each rank its block of the result.
    ///
    /// MPI: `MPI_Reduce_scatter_block`.
    #[track_caller]
    #[inline]
    pub fn reduce_scatter<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        op: impl Reduction<I::Element>,
    ) -> Result<()> {
        let call = Call::here("reduce_scatter");
        let reducer = self.reducer(call, op, input)?;
        self.copy(call, input, output, |input, output| Collective::ReduceScatter {
            input: Some(input),
            output,
            reducer,
            counts: None,
            at_front: false,
        })
    }

    /// As [`reduce_scatter`](Self::reduce_scatter), with the result in this rank's own block of `data`.
    /// The other blocks may be overwritten.
    ///
    /// MPI: `MPI_Reduce_scatter_block` with `MPI_IN_PLACE`.
    #[track_caller]
    pub fn reduce_scatter_in_place<D: Sink + ?Sized>(
        &self,
        data: &mut D,
        op: impl Reduction<D::Element>,
    ) -> Result<()> {
        let call = Call::here("reduce_scatter");
        // SAFETY: the collective has ended when the call returns.
        self.run(call, &unsafe { in_place::reduce_scatter(self, call, data, op) }?)
    }

    /// Combines the `input` of the ranks up to this one, itself included, into `output`.
    ///
    /// MPI: `MPI_Scan`.
    #[track_caller]
    pub fn scan<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        op: impl Reduction<I::Element>,
    ) -> Result<()> {
        self.prefix(Call::here("scan"), input, output, op, false)
    }

    /// As [`scan`](Self::scan), with `data` as both input and output.
    ///
    /// MPI: `MPI_Scan` with `MPI_IN_PLACE`.
    #[track_caller]
    pub fn scan_in_place<D: Sink + ?Sized>(&self, data: &mut D, op: impl Reduction<D::Element>) -> Result<()> {
        let call = Call::here("scan");
        // SAFETY: the collective has ended when the call returns.
        self.run(call, &unsafe { in_place::scan(self, call, data, op) }?)
    }

    /// Combines the `input` of the ranks before this one into `output`. That of rank 0 stays as it is.
    ///
    /// MPI: `MPI_Exscan`.
    #[track_caller]
    pub fn exclusive_scan<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        op: impl Reduction<I::Element>,
    ) -> Result<()> {
        self.prefix(Call::here("exclusive_scan"), input, output, op, true)
    }

    /// As [`exclusive_scan`](Self::exclusive_scan), with `data` as both input and output.
    ///
    /// MPI: `MPI_Exscan` with `MPI_IN_PLACE`.
    #[track_caller]
    pub fn exclusive_scan_in_place<D: Sink + ?Sized>(
        &self,
        data: &mut D,
        op: impl Reduction<D::Element>,
    ) -> Result<()> {
        let call = Call::here("exclusive_scan");
        // SAFETY: the collective has ended when the call returns.
        self.run(call, &unsafe { in_place::exclusive_scan(self, call, data, op) }?)
    }

    fn prefix<I: Source + ?Sized>(
        &self,
        call: Call,
        input: &I,
        output: &mut (impl Sink + ?Sized),
        op: impl Reduction<I::Element>,
        exclusive: bool,
    ) -> Result<()> {
        let reducer = self.reducer(call, op, input)?;
        self.copy(call, input, output, |input, output| Collective::Scan {
            input: Some(input),
            output,
            reducer,
            exclusive,
        })
    }
}

/// Logical reductions. A `bool` cannot be received into, because a peer may send any byte, so it has calls of its own.
impl Communicator {
    /// Whether `value` is true on all ranks.
    ///
    /// MPI: `MPI_Allreduce` with `MPI_LAND`.
    ///
    /// ```
    /// # ringmesh::testing::run(3, |world| {
    /// let has_converged = world.rank() != 1;
    /// assert!(!world.all(has_converged)? && world.any(has_converged)?);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn all(&self, value: bool) -> Result<bool> {
        self.reduce_one(Call::here("all"), value, Op::LogicalAnd)
    }

    /// Whether `value` is true on some rank.
    ///
    /// MPI: `MPI_Allreduce` with `MPI_LOR`.
    #[track_caller]
    pub fn any(&self, value: bool) -> Result<bool> {
        self.reduce_one(Call::here("any"), value, Op::LogicalOr)
    }

    /// Combines all ranks' `flags`, one by one. `op` is [`Op::LogicalAnd`], [`Op::LogicalOr`] or [`Op::LogicalXor`].
    ///
    /// MPI: `MPI_Allreduce` with `MPI_C_BOOL`.
    #[track_caller]
    pub fn allreduce_bools(&self, flags: &mut [bool], op: Op) -> Result<()> {
        let call = Call::here("allreduce_bools");
        if !matches!(op, Op::LogicalAnd | Op::LogicalOr | Op::LogicalXor) {
            return Err(self.invalid(call, format!("bool needs LogicalAnd, LogicalOr or LogicalXor, not {op:?}")));
        }
        let mut bytes = Vec::from_iter(flags.iter().map(|&flag| u8::from(flag)));
        // SAFETY: the collective has ended when the call returns.
        self.run(call, &unsafe { in_place::allreduce(self, call, &mut bytes, op) }?)?;
        flags.iter_mut().zip(bytes).for_each(|(flag, byte)| *flag = byte != 0);
        Ok(())
    }

    fn reduce_one(&self, call: Call, value: bool, op: Op) -> Result<bool> {
        let mut byte = u8::from(value);
        // SAFETY: the collective has ended when the call returns.
        self.run(call, &unsafe { in_place::allreduce(self, call, &mut byte, op) }?)?;
        Ok(byte != 0)
    }
}
