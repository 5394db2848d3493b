//! The collectives whose blocks differ in length.

use ringmesh_engine::exchange::Transfers;
use ringmesh_engine::region::{packed_size, readable, writable};
use ringmesh_engine::{Buffer, Call, Collective, Pattern, Reducer};

use crate::{Communicator, Reduction, Result, Sendable, Sink, Source};

/// Collectives with a count for each rank: the `v` forms of MPI.
///
/// Blocks follow one another in the order of the ranks, and their counts, in elements, add up to the buffer's length.
/// For other displacements, pass a view. [`allgather_vec`](Self::allgather_vec) and its like need no counts.
impl Communicator {
    /// As [`gather`](Self::gather), with `counts[i]` elements from rank `i`. Only the root uses `output` and `counts`.
    ///
    /// MPI: `MPI_Gatherv`.
    #[track_caller]
    pub fn gather_varying<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        counts: &[usize],
        root: usize,
    ) -> Result<()> {
        self.run_on_blocks(Call::here("gather_varying"), input, output, |blocks| blocks.gather(counts, root))
    }

    /// As [`scatter`](Self::scatter), with `counts[i]` elements for rank `i`. Only the root uses `input` and `counts`.
    ///
    /// MPI: `MPI_Scatterv`.
    #[track_caller]
    pub fn scatter_varying<I: Source + ?Sized>(
        &self,
        input: &I,
        counts: &[usize],
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        root: usize,
    ) -> Result<()> {
        self.run_on_blocks(Call::here("scatter_varying"), input, output, |blocks| blocks.scatter(counts, root))
    }

    /// As [`allgather`](Self::allgather), with `counts[i]` elements from rank `i`.
    ///
    /// MPI: `MPI_Allgatherv`.
    #[track_caller]
    pub fn allgather_varying<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        counts: &[usize],
    ) -> Result<()> {
        self.run_on_blocks(Call::here("allgather_varying"), input, output, |blocks| blocks.allgather(counts))
    }

    /// As [`alltoall`](Self::alltoall), with `input_counts[i]` elements for rank `i` and `output_counts[i]` from it.
    ///
    /// MPI: `MPI_Alltoallv`.
    #[track_caller]
    pub fn alltoall_varying<I: Source + ?Sized>(
        &self,
        input: &I,
        input_counts: &[usize],
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        output_counts: &[usize],
    ) -> Result<()> {
        let call = Call::here("alltoall_varying");
        self.run_on_blocks(call, input, output, |blocks| blocks.alltoall(input_counts, output_counts))
    }

    /// As [`reduce_scatter`](Self::reduce_scatter), with `counts[i]` elements of the result for rank `i`.
    ///
    /// MPI: `MPI_Reduce_scatter`.
    #[track_caller]
    pub fn reduce_scatter_varying<I: Source + ?Sized>(
        &self,
        input: &I,
        counts: &[usize],
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        op: impl Reduction<I::Element>,
    ) -> Result<()> {
        let call = Call::here("reduce_scatter_varying");
        let reducer = self.reducer(call, op, input)?;
        self.run_on_blocks(call, input, output, |blocks| blocks.reduce_scatter(counts, reducer))
    }

    pub(crate) fn run_on_blocks<I: Source + ?Sized>(
        &self,
        call: Call,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        collective: impl FnOnce(Blocks) -> Result<Collective>,
    ) -> Result<()> {
        // SAFETY: the collective has ended when the call returns.
        self.run(call, &collective(unsafe { Blocks::new(self, call, input, output) }?)?)
    }
}

/// The two buffers of a collective, to be cut into blocks.
pub(crate) struct Blocks<'a> {
    pub on: &'a Communicator,
    pub call: Call,
    /// It may only be read.
    pub input: Buffer,
    pub output: Buffer,
    element_size: usize,
}

impl<'a> Blocks<'a> {
    /// # Safety
    /// As for [`readable`] and [`writable`].
    pub unsafe fn new<T: Sendable>(
        on: &'a Communicator,
        call: Call,
        input: &(impl Source<Element = T> + ?Sized),
        output: &mut (impl Sink<Element = T> + ?Sized),
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (input, output) = unsafe { (readable(input)?, writable(output)?) };
        Ok(Self { on, call, input, output, element_size: packed_size::<T>() })
    }

    pub fn gather(self, counts: &[usize], root: usize) -> Result<Collective> {
        let root = self.on.peer(self.call, "root", root)?;
        let receives =
            if root == self.on.comm.rank() { self.per_rank("output", &self.output, counts)? } else { Transfers::new() };
        let pattern = Pattern::Gather(root, self.on.peers.ranks());
        Ok(Collective::exchange(vec![(root, self.input)], receives).following(pattern, self.on.comm.size()))
    }

    pub fn scatter(self, counts: &[usize], root: usize) -> Result<Collective> {
        let root = self.on.peer(self.call, "root", root)?;
        let sends =
            if root == self.on.comm.rank() { self.per_rank("input", &self.input, counts)? } else { Transfers::new() };
        let pattern = Pattern::Scatter(root, self.on.peers.ranks());
        Ok(Collective::exchange(sends, vec![(root, self.output)]).following(pattern, self.on.comm.size()))
    }

    pub fn allgather(self, counts: &[usize]) -> Result<Collective> {
        let blocks = self.per_rank("output", &self.output, counts)?;
        Ok(Collective::allgather_varying(&self.on.comm, self.on.peers, Some(self.input), blocks))
    }

    pub fn alltoall(self, input_counts: &[usize], output_counts: &[usize]) -> Result<Collective> {
        let sends = self.per_rank("input", &self.input, input_counts)?;
        let receives = self.per_rank("output", &self.output, output_counts)?;
        Ok(Collective::exchange(sends, receives).following(Pattern::AllToAll, self.on.comm.size()))
    }

    pub fn reduce_scatter(self, counts: &[usize], reducer: Reducer) -> Result<Collective> {
        let counts = Some(self.lengths("input", &self.input, counts, self.on.size())?);
        Ok(Collective::ReduceScatter { input: Some(self.input), output: self.output, reducer, counts, at_front: false })
    }

    fn per_rank(&self, name: &str, whole: &Buffer, counts: &[usize]) -> Result<Transfers> {
        Ok(self.on.peers.assign(self.cut(name, whole, counts, self.on.peers.len as usize)?))
    }

    /// `whole` as a block of equal length for each peer.
    pub fn evenly(&self, name: &str, whole: &Buffer) -> Result<Transfers> {
        Ok(self.on.peers.assign(self.cut_evenly(name, whole, self.on.peers.len as usize)?))
    }

    /// `whole` as a block of equal length for each of so many ranks.
    pub fn cut_evenly(&self, name: &str, whole: &Buffer, ranks: usize) -> Result<Vec<Buffer>> {
        let elements = whole.len().checked_div(self.element_size).unwrap_or(0);
        if !elements.is_multiple_of(ranks) {
            let text = format!("the {name} has {elements} elements, which is no equal block for each of {ranks} ranks");
            return Err(self.on.invalid(self.call, text));
        }
        self.cut(name, whole, &vec![elements / ranks.max(1); ranks], ranks)
    }

    /// `whole` as a block for each of so many ranks.
    pub fn cut(&self, name: &str, whole: &Buffer, counts: &[usize], ranks: usize) -> Result<Vec<Buffer>> {
        let mut end = 0;
        let block = |len| {
            end += len;
            whole.slice(end - len, len)
        };
        Ok(self.lengths(name, whole, counts, ranks)?.into_iter().map(block).collect())
    }

    /// The counts in bytes, if they fit `whole`.
    fn lengths(&self, name: &str, whole: &Buffer, counts: &[usize], ranks: usize) -> Result<Vec<usize>> {
        let (size, total) = (self.element_size, counts.iter().map(|&count| count as u128).sum::<u128>());
        let text = if counts.len() != ranks {
            format!("the {name} has {} counts for {ranks} ranks", counts.len())
        } else if total.checked_mul(size as u128) != Some(whole.len() as u128) {
            format!("the {name} has {} elements, but its counts add up to {total}", whole.len() / size.max(1))
        } else {
            return Ok(counts.iter().map(|count| count * size).collect());
        };
        Err(self.on.invalid(self.call, text))
    }
}
