//! Collectives whose results are compared with a plain sequential one.
//!
//! It is a crate of its own so that it can be optimised in a debug build.

use ringmesh::{Communicator, CustomOp, Op, Reduction, Result, Selection, ViewMut};

/// What fills the gaps of a layout, and an output before the call.
const UNTOUCHED: u32 = 0xdead_beef;

/// Every collective of the Rust API that has data.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each is the method of the same name")]
pub enum Kind {
    Broadcast,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    ExclusiveScan,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    GatherVarying,
    ScatterVarying,
    AllgatherVarying,
    AlltoallVarying,
    ReduceScatterVarying,
}

use Kind::*;

impl Kind {
    /// Those with one count for all ranks, which have algorithms to choose from.
    pub const EVEN: [Kind; 10] =
        [Broadcast, Reduce, Allreduce, ReduceScatter, Scan, ExclusiveScan, Gather, Scatter, Allgather, Alltoall];
    /// Those with a count for each rank. They have no form in place.
    pub const VARYING: [Kind; 5] =
        [GatherVarying, ScatterVarying, AllgatherVarying, AlltoallVarying, ReduceScatterVarying];

    /// Whether it takes an op.
    pub fn reduces(self) -> bool {
        matches!(self, Reduce | Allreduce | ReduceScatter | Scan | ExclusiveScan | ReduceScatterVarying)
    }

    /// Whether a buffer of it has a block for each rank.
    pub fn has_blocks(self) -> bool {
        !matches!(self, Broadcast | Reduce | Allreduce | Scan | ExclusiveScan)
    }
}

/// One collective call, the same on all ranks.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// Which collective.
    pub kind: Kind,
    /// The elements in a block; for the varying forms, their mean.
    pub count: usize,
    /// The root, where there is one.
    pub root: usize,
    /// Whether to use the form in place, where there is one.
    pub in_place: bool,
    /// Whether layouts differ from rank to rank, and between input and output.
    pub strided: bool,
    /// Whether to reduce by a function whose arguments must not be swapped, in place of the sum.
    pub ordered: bool,
    /// Makes the data differ from case to case.
    pub salt: u32,
}

/// Composes two maps `x -> a * x + b` on 16 bits.
fn compose(first: u32, second: u32) -> u32 {
    let (a, b) = (second >> 16 | 1, second & 0xffff);
    ((first >> 16 | 1) * a) << 16 | ((first & 0xffff) * a + b) & 0xffff
}

impl Case {
    /// Does the call, and panics with "wrong result" if it succeeds with one, or touches anything else.
    pub fn run(&self, world: &Communicator) -> Result<()> {
        if self.ordered { self.run_with(world, &CustomOp::ordered(compose)) } else { self.run_with(world, Op::Sum) }
    }

    fn run_with(&self, world: &Communicator, op: impl Reduction<u32>) -> Result<()> {
        let (rank, size, root, count) = (world.rank(), world.size(), self.root, self.count);
        let stride = |side: usize| if self.strided { 1 + (rank + side) % 3 } else { 1 };
        let given: Vec<u32> = (0..self.input_len(rank, size)).map(|index| self.value(rank, index)).collect();
        let expected = self.expected(rank, size);
        let mut input = Strided::of(&given, stride(0));
        let got = if self.kind == Broadcast || (self.in_place && Kind::EVEN.contains(&self.kind)) {
            let mut data = given.clone();
            if matches!(self.kind, Gather | Allgather) && !expected.is_empty() {
                data = [vec![UNTOUCHED; rank * count], data, vec![UNTOUCHED; (size - rank - 1) * count]].concat();
            }
            data.resize(data.len().max(expected.len()), UNTOUCHED);
            let mut data = Strided::of(&data, stride(0));
            self.call_in_place(world, &mut data.view(), op)?;
            let data = data.values();
            match self.kind {
                ReduceScatter | Scatter if data.len() > count => data[rank * count..][..count].to_vec(),
                Reduce | Gather if rank != root && data == given => Vec::new(),
                ExclusiveScan if rank == 0 && data == given => expected.clone(),
                _ => data,
            }
        } else {
            let mut output = Strided::of(&vec![UNTOUCHED; expected.len()], stride(1));
            self.call(world, &input.view(), &mut output.view(), op)?;
            output.values()
        };
        let first = got.iter().zip(&expected).position(|(got, expected)| got != expected);
        assert!(got == expected, "wrong result on rank {rank} of {size}, from element {first:?}: {self:?}");
        assert!(input.values() == given, "wrong result on rank {rank} of {size}: the input changed in {self:?}");
        Ok(())
    }

    fn call(
        &self,
        world: &Communicator,
        input: &ViewMut<u32>,
        output: &mut ViewMut<u32>,
        op: impl Reduction<u32>,
    ) -> Result<()> {
        let (rank, root) = (world.rank(), self.root);
        let counts = |other: usize| Vec::from_iter((0..world.size()).map(|each| self.block(each, other)));
        match self.kind {
            Broadcast => unreachable!("it is always in place"),
            Reduce => world.reduce(input, output, op, root),
            Allreduce => world.allreduce(input, output, op),
            ReduceScatter => world.reduce_scatter(input, output, op),
            Scan => world.scan(input, output, op),
            ExclusiveScan => world.exclusive_scan(input, output, op),
            Gather => world.gather(input, output, root),
            Scatter => world.scatter(input, output, root),
            Allgather => world.allgather(input, output),
            Alltoall => world.alltoall(input, output),
            GatherVarying => world.gather_varying(input, output, &counts(0), root),
            ScatterVarying => world.scatter_varying(input, &counts(0), output, root),
            AllgatherVarying => world.allgather_varying(input, output, &counts(0)),
            AlltoallVarying => {
                let outgoing = Vec::from_iter((0..world.size()).map(|to| self.block(rank, to)));
                world.alltoall_varying(input, &outgoing, output, &counts(rank))
            }
            ReduceScatterVarying => world.reduce_scatter_varying(input, &counts(0), output, op),
        }
    }

    fn call_in_place(&self, world: &Communicator, data: &mut ViewMut<u32>, op: impl Reduction<u32>) -> Result<()> {
        match self.kind {
            Broadcast => world.broadcast(data, self.root),
            Reduce => world.reduce_in_place(data, op, self.root),
            Allreduce => world.allreduce_in_place(data, op),
            ReduceScatter => world.reduce_scatter_in_place(data, op),
            Scan => world.scan_in_place(data, op),
            ExclusiveScan => world.exclusive_scan_in_place(data, op),
            Gather => world.gather_in_place(data, self.root),
            Scatter => world.scatter_in_place(data, self.root),
            Allgather => world.allgather_in_place(data),
            Alltoall => world.alltoall_in_place(data),
            _ => unreachable!("it is never in place"),
        }
    }

    fn value(&self, rank: usize, index: usize) -> u32 {
        let mixed = (index as u32 ^ (rank as u32) << 24).wrapping_add(self.salt).wrapping_mul(0x9e37_79b1);
        mixed ^ mixed >> 15 | 1 << 16
    }

    /// The length of the block of `rank`; in an all-to-all, of that for `other`. Some are empty.
    fn block(&self, rank: usize, other: usize) -> usize {
        if Kind::EVEN.contains(&self.kind) { self.count } else { self.count * ((rank + 2 * other + 1) % 3) }
    }

    fn input_len(&self, rank: usize, size: usize) -> usize {
        match self.kind {
            Scatter | ScatterVarying if rank != self.root => 0,
            Scatter | ScatterVarying | ReduceScatter | ReduceScatterVarying => {
                (0..size).map(|each| self.block(each, 0)).sum()
            }
            Alltoall | AlltoallVarying => (0..size).map(|to| self.block(rank, to)).sum(),
            _ => self.block(rank, 0),
        }
    }

    fn expected(&self, rank: usize, size: usize) -> Vec<u32> {
        let combine = if self.ordered { compose } else { u32::wrapping_add };
        let reduced = |ranks: usize, index| (0..ranks).map(|each| self.value(each, index)).reduce(combine);
        let whole = |ranks| (0..self.count).map(|index| reduced(ranks, index).unwrap_or(UNTOUCHED)).collect();
        let part = |from: usize, start: usize, len: usize| (start..start + len).map(move |at| self.value(from, at));
        let (start, len) = ((0..rank).map(|each| self.block(each, 0)).sum(), self.block(rank, 0));
        match self.kind {
            Reduce | Gather | GatherVarying if rank != self.root => Vec::new(),
            Broadcast => part(self.root, 0, self.count).collect(),
            Reduce | Allreduce => whole(size),
            Scan => whole(rank + 1),
            ExclusiveScan => whole(rank),
            ReduceScatter | ReduceScatterVarying => (start..start + len).flat_map(|at| reduced(size, at)).collect(),
            Scatter | ScatterVarying => part(self.root, start, len).collect(),
            Gather | GatherVarying | Allgather | AllgatherVarying => {
                (0..size).flat_map(|from| part(from, 0, self.block(from, 0))).collect()
            }
            Alltoall | AlltoallVarying => {
                let start = |from| (0..rank).map(|to| self.block(from, to)).sum();
                (0..size).flat_map(|from| part(from, start(from), self.block(from, rank))).collect()
            }
        }
    }
}

/// Values with gaps between them.
struct Strided {
    memory: Vec<u32>,
    stride: usize,
}

impl Strided {
    fn of(values: &[u32], stride: usize) -> Self {
        let mut memory = vec![UNTOUCHED; values.len() * stride];
        memory.iter_mut().step_by(stride).zip(values).for_each(|(place, value)| *place = *value);
        Self { memory, stride }
    }

    fn view(&mut self) -> ViewMut<'_, u32> {
        let all = 0..self.memory.len();
        let selection = if self.stride == 1 { Selection::range(all) } else { Selection::strided(all, self.stride) };
        selection.and_then(|selection| selection.view_mut(&mut self.memory)).expect("it fits")
    }

    fn values(&self) -> Vec<u32> {
        let mut gaps = self.memory.chunks(self.stride).flat_map(|chunk| &chunk[1..]);
        assert!(gaps.all(|&gap| gap == UNTOUCHED), "wrong result: a gap was written to");
        self.memory.iter().copied().step_by(self.stride).collect()
    }
}
