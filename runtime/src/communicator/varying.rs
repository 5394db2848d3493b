//! The collectives whose blocks differ in length.

use crate::{Communicator, Error, ErrorKind, Reduction, Result, Sendable, Sink, Source};
use ringmesh_engine::region::{packed_size, readable, writable};
use ringmesh_engine::{Buffer, Call, Collective};

/// Collectives with a count for each rank: the `v` forms of MPI.
///
/// Blocks follow one another in the order of the ranks, and their counts, in elements, add up to the buffer's length.
/// For other displacements, pass a view.
impl Communicator {
    /// As [`gather`](Self::gather), with `counts[i]` elements from rank `i`. Only the root uses `output` and `counts`.
    #[track_caller]
    pub fn gather_varying<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        counts: &[usize],
        root: usize,
    ) -> Result<()> {
        let call = Call::here("gather_varying");
        let root = self.peer(call, "root", root)?;
        self.exchange_blocks(call, input, output, |input, output| {
            let is_root = root == self.comm.rank();
            Ok([
                vec![(root, input)],
                if is_root { self.blocks::<I::Element>("output", &output, counts)? } else { vec![] },
            ])
        })
    }

    /// As [`scatter`](Self::scatter), with `counts[i]` elements for rank `i`. Only the root uses `input` and `counts`.
    #[track_caller]
    pub fn scatter_varying<I: Source + ?Sized>(
        &self,
        input: &I,
        counts: &[usize],
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        root: usize,
    ) -> Result<()> {
        let call = Call::here("scatter_varying");
        let root = self.peer(call, "root", root)?;
        self.exchange_blocks(call, input, output, |input, output| {
            let is_root = root == self.comm.rank();
            Ok([
                if is_root { self.blocks::<I::Element>("input", &input, counts)? } else { vec![] },
                vec![(root, output)],
            ])
        })
    }

    /// As [`allgather`](Self::allgather), with `counts[i]` elements from rank `i`.
    #[track_caller]
    pub fn allgather_varying<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        counts: &[usize],
    ) -> Result<()> {
        self.exchange_blocks(Call::here("allgather_varying"), input, output, |input, output| {
            let sends = (0..self.comm.size()).map(|rank| (rank, input.clone())).collect();
            Ok([sends, self.blocks::<I::Element>("output", &output, counts)?])
        })
    }

    /// As [`alltoall`](Self::alltoall), with `input_counts[i]` elements for rank `i` and `output_counts[i]` from it.
    #[track_caller]
    pub fn alltoall_varying<I: Source + ?Sized>(
        &self,
        input: &I,
        input_counts: &[usize],
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        output_counts: &[usize],
    ) -> Result<()> {
        self.exchange_blocks(Call::here("alltoall_varying"), input, output, |input, output| {
            let sends = self.blocks::<I::Element>("input", &input, input_counts)?;
            Ok([sends, self.blocks::<I::Element>("output", &output, output_counts)?])
        })
    }

    /// As [`reduce_scatter`](Self::reduce_scatter), with `counts[i]` elements of the result for rank `i`.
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
        let lengths = self.lengths::<I::Element>("input", input.region()?.size(), counts);
        let counts = Some(lengths.map_err(|error| self.blame(call, error))?);
        self.copy(call, input, output, |input, output| Collective::ReduceScatter {
            input: Some(input),
            output,
            reducer,
            counts,
            at_front: false,
        })
    }

    /// `divide` cuts the input into sends and the output into receives.
    fn exchange_blocks(
        &self,
        call: Call,
        input: &(impl Source + ?Sized),
        output: &mut (impl Sink + ?Sized),
        divide: impl FnOnce(Buffer, Buffer) -> Result<[Vec<(u32, Buffer)>; 2]>,
    ) -> Result<()> {
        // SAFETY: the collective has ended when the call returns.
        let divided = unsafe { divide(readable(input)?, writable(output)?) };
        let [sends, receives] = divided.map_err(|error| self.blame(call, error))?;
        self.comm.run(call, &Collective::Exchange { sends, receives, reducer: None })
    }

    fn blocks<T: Sendable>(&self, name: &str, whole: &Buffer, counts: &[usize]) -> Result<Vec<(u32, Buffer)>> {
        let mut end = 0;
        let block = |(rank, len)| {
            end += len;
            (rank, whole.slice(end - len, len))
        };
        Ok((0..).zip(self.lengths::<T>(name, whole.len(), counts)?).map(block).collect())
    }

    /// The counts in bytes, if they fit a buffer of `len` bytes.
    fn lengths<T: Sendable>(&self, name: &str, len: usize, counts: &[usize]) -> Result<Vec<usize>> {
        let (size, total) = (packed_size::<T>(), counts.iter().map(|&count| count as u128).sum::<u128>());
        let text = if counts.len() != self.size() {
            format!("the {name} has {} counts for {} ranks", counts.len(), self.size())
        } else if total.checked_mul(size as u128) != Some(len as u128) {
            format!("the {name} has {} elements, but its counts add up to {total}", len / size.max(1))
        } else {
            return Ok(counts.iter().map(|count| count * size).collect());
        };
        Err(Error::new(ErrorKind::InvalidArgument, text))
    }
}
