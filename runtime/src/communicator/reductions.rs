//! The collectives that combine data.

use crate::{Communicator, Reduction, Result, Sink, Source};
use ringmesh_engine::{Call, Collective};

/// Collectives that combine the ranks' data, element by element.
///
/// `op` is an [`Op`](crate::Op), or a reference to a [`CustomOp`](crate::CustomOp). The result depends only on the
/// arguments, the placement of the ranks and the settings, never on timing.
impl Communicator {
    /// Combines all ranks' `input` into every rank's `output`.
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
    #[track_caller]
    #[inline]
    pub fn allreduce_in_place<D: Sink + ?Sized>(&self, data: &mut D, op: impl Reduction<D::Element>) -> Result<()> {
        let call = Call::here("allreduce");
        let reducer = self.reducer(call, op, data)?;
        self.in_place(call, data, |output| Collective::Allreduce { input: None, output, reducer })
    }

    /// Combines all ranks' `input` into the root's `output`. The others' `output` is not used, and may be empty.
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
    #[track_caller]
    pub fn reduce_in_place<D: Sink + ?Sized>(
        &self,
        data: &mut D,
        op: impl Reduction<D::Element>,
        root: usize,
    ) -> Result<()> {
        let call = Call::here("reduce");
        let (reducer, root) = (self.reducer(call, op, data)?, self.peer(call, "root", root)?);
        self.in_place(call, data, |output| Collective::Reduce { input: None, output, reducer, root })
    }

    /// Combines all ranks' `input`, which has a block for each rank, and gives each rank its block of the result.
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
    #[track_caller]
    pub fn reduce_scatter_in_place<D: Sink + ?Sized>(
        &self,
        data: &mut D,
        op: impl Reduction<D::Element>,
    ) -> Result<()> {
        let call = Call::here("reduce_scatter");
        let reducer = self.reducer(call, op, data)?;
        self.in_place(call, data, |output| Collective::ReduceScatter {
            input: None,
            output,
            reducer,
            counts: None,
            at_front: false,
        })
    }

    /// Combines the `input` of the ranks up to this one, itself included, into `output`.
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
    #[track_caller]
    pub fn scan_in_place<D: Sink + ?Sized>(&self, data: &mut D, op: impl Reduction<D::Element>) -> Result<()> {
        self.prefix_in_place(Call::here("scan"), data, op, false)
    }

    /// Combines the `input` of the ranks before this one into `output`. That of rank 0 stays as it is.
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
    #[track_caller]
    pub fn exclusive_scan_in_place<D: Sink + ?Sized>(
        &self,
        data: &mut D,
        op: impl Reduction<D::Element>,
    ) -> Result<()> {
        self.prefix_in_place(Call::here("exclusive_scan"), data, op, true)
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

    fn prefix_in_place<D: Sink + ?Sized>(
        &self,
        call: Call,
        data: &mut D,
        op: impl Reduction<D::Element>,
        exclusive: bool,
    ) -> Result<()> {
        let reducer = self.reducer(call, op, data)?;
        self.in_place(call, data, |output| Collective::Scan { input: None, output, reducer, exclusive })
    }
}
