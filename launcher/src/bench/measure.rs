//! A rank of the benchmark. It uses the safe Rust API, as any program would.

use std::time::{Duration, Instant};

use ringmesh::{Communicator, bf16, f16};

use super::case::{Member, Timing};
use super::numbers::{self, Number, count_wrong};
use super::{Collective, Event, Op, Row, Sweep, Type};
use crate::{Error, Result};

/// How long the timed calls of one size take, unless their number is given.
const TARGET: Duration = Duration::from_millis(50);
const LEAST_ITERATIONS: u32 = 5;

pub(super) fn run(sweep: &Sweep) -> Result<()> {
    let world = ringmesh::init()?;
    let report = |event: Event| match world.rank() {
        0 => crate::cli::print(&serde_json::to_string(&event).map_err(Error::new)?),
        _ => Ok(()),
    };
    if sweep.root >= world.size() {
        let error = format!("--root is {}, but the ranks are 0 to {}", sweep.root, world.size() - 1);
        world.abort_job(2, &error);
    }
    let cases = sweep.cases(world.size());
    report(Event::Started { ranks: members(&world)?, cases: cases.len() })?;
    for mut row in cases {
        let measure = match row.element.unwrap_or(Type::U8) {
            Type::I8 => measure::<i8>,
            Type::U8 => measure::<u8>,
            Type::I16 => measure::<i16>,
            Type::U16 => measure::<u16>,
            Type::I32 => measure::<i32>,
            Type::U32 => measure::<u32>,
            Type::I64 => measure::<i64>,
            Type::U64 => measure::<u64>,
            Type::F16 => measure::<f16>,
            Type::Bf16 => measure::<bf16>,
            Type::F32 => measure::<f32>,
            Type::F64 => measure::<f64>,
        };
        if row.collective != Collective::Broadcast {
            row.out_of_place = Some(measure(&world, &mut row, false, sweep.iterations)?);
        }
        if !matches!(row.collective, Collective::Sendrecv | Collective::Barrier) {
            row.in_place = Some(measure(&world, &mut row, true, sweep.iterations)?);
        }
        report(Event::Measured(row))?;
    }
    Ok(())
}

fn members(world: &Communicator) -> Result<Vec<Member>> {
    let shares = |rank: usize| rank != world.rank() && world.comm().engine().shares_memory(rank as u32);
    let mut all = vec![(0, 0); world.size()];
    world.allgather(&(std::process::id(), u8::from((0..world.size()).any(shares))), &mut all)?;
    let member = |(rank, (pid, shares))| Member {
        host: world.host(rank).unwrap_or_default().to_owned(),
        pid,
        shared_memory: shares != 0,
    };
    Ok(all.into_iter().enumerate().map(member).collect())
}

/// Warms up, times, and then checks one more call on fresh data.
fn measure<T: Number>(world: &Communicator, row: &mut Row, in_place: bool, iterations: Option<u32>) -> Result<Timing> {
    let mut trial = Trial::<T>::new(world, row, in_place)?;
    let (iterations, seconds) = time(world, iterations, &mut |calls| (0..calls).try_for_each(|_| trial.call()))?;
    trial.reset();
    trial.call()?;
    if row.collective != Collective::Sendrecv {
        row.algorithm = world.comm().latest_algorithm().map(|algorithm| algorithm.name().to_owned());
    }
    let mut wrong = trial.wrong();
    world.allreduce_in_place(&mut wrong, ringmesh::Op::Sum)?;
    let algbw_gb_s = row.bytes as f64 / seconds / 1e9;
    let busbw_gb_s = algbw_gb_s * row.collective.bus_factor(world.size());
    Ok(Timing { iterations, time_us: seconds * 1e6, algbw_gb_s, busbw_gb_s, wrong })
}

/// The number of calls, and the seconds of one.
fn time(
    world: &Communicator,
    iterations: Option<u32>,
    repeat: &mut dyn FnMut(u32) -> ringmesh::Result<()>,
) -> Result<(u32, f64)> {
    let mut slowest = |calls: u32| -> Result<f64> {
        world.barrier()?;
        let start = Instant::now();
        repeat(calls)?;
        let mut seconds = start.elapsed().as_secs_f64();
        world.allreduce_in_place(&mut seconds, ringmesh::Op::Max)?;
        Ok(seconds.max(1e-9))
    };
    let (mut calls, mut seconds) = (2, slowest(2)?);
    while iterations.is_none() && seconds < TARGET.as_secs_f64() / 20.0 {
        calls *= 4;
        seconds = slowest(calls)?;
    }
    let calls =
        iterations.unwrap_or(((TARGET.as_secs_f64() / seconds * f64::from(calls)) as u32).max(LEAST_ITERATIONS));
    Ok((calls, slowest(calls)? / f64::from(calls)))
}

/// One collective with its buffers. In place, there is only `output`.
struct Trial<'a, T> {
    world: &'a Communicator,
    collective: Collective,
    count: usize,
    op: Option<Op>,
    root: usize,
    in_place: bool,
    input: Vec<T>,
    output: Vec<T>,
}

impl<'a, T: Number> Trial<'a, T> {
    fn new(world: &'a Communicator, row: &Row, in_place: bool) -> Result<Self> {
        let &Row { collective, count, op, root, .. } = row;
        let blocks = match (collective.blocks(world.size()), in_place) {
            (_, true) if root.is_some_and(|root| root != world.rank()) => [0, 1],
            ([input, output], true) => [0, input.max(output)],
            (blocks, false) => blocks,
        };
        let [input, output] = blocks.map(|blocks| {
            let mut buffer = Vec::new();
            let room = buffer.try_reserve_exact(blocks * count);
            room.map_err(|_| Error::new(format!("there is no memory for a size of {} bytes", row.bytes)))?;
            buffer.resize(blocks * count, T::zeroed());
            Ok::<_, Error>(buffer)
        });
        let root = root.unwrap_or(0);
        let mut trial = Self { world, collective, count, op, root, in_place, input: input?, output: output? };
        trial.reset();
        Ok(trial)
    }

    fn reset(&mut self) {
        let (rank, is_root) = (self.world.rank(), self.world.rank() == self.root);
        self.output.fill(T::zeroed());
        let input = match self.collective {
            _ if !self.in_place => &mut self.input[..],
            Collective::Allgather => &mut self.output[rank * self.count..][..self.count],
            Collective::Gather if is_root => &mut self.output[rank * self.count..][..self.count],
            Collective::Broadcast | Collective::Scatter if !is_root => &mut [],
            _ => &mut self.output,
        };
        numbers::fill(input, &numbers::input(self.op, rank));
    }

    fn call(&mut self) -> ringmesh::Result<()> {
        let (world, input, output, root) = (self.world, &self.input[..], &mut self.output[..], self.root);
        let op = ringmesh::Op::from(self.op.unwrap_or(Op::Sum));
        match (self.collective, self.in_place) {
            (Collective::Allreduce, false) => world.allreduce(input, output, op),
            (Collective::Allreduce, true) => world.allreduce_in_place(output, op),
            (Collective::Reduce, false) => world.reduce(input, output, op, root),
            (Collective::Reduce, true) => world.reduce_in_place(output, op, root),
            (Collective::ReduceScatter, false) => world.reduce_scatter(input, output, op),
            (Collective::ReduceScatter, true) => world.reduce_scatter_in_place(output, op),
            (Collective::Scan, false) => world.scan(input, output, op),
            (Collective::Scan, true) => world.scan_in_place(output, op),
            (Collective::ExclusiveScan, false) => world.exclusive_scan(input, output, op),
            (Collective::ExclusiveScan, true) => world.exclusive_scan_in_place(output, op),
            (Collective::Broadcast, _) => world.broadcast(output, root),
            (Collective::Allgather, false) => world.allgather(input, output),
            (Collective::Allgather, true) => world.allgather_in_place(output),
            (Collective::Gather, false) => world.gather(input, output, root),
            (Collective::Gather, true) => world.gather_in_place(output, root),
            (Collective::Scatter, false) => world.scatter(input, output, root),
            (Collective::Scatter, true) => world.scatter_in_place(output, root),
            (Collective::Alltoall, false) => world.alltoall(input, output),
            (Collective::Alltoall, true) => world.alltoall_in_place(output),
            (Collective::Sendrecv, _) => {
                let (next, previous) = neighbours(world);
                world.send_receive(input, next, output, previous, 0).map(drop)
            }
            (Collective::Barrier, _) => world.barrier(),
        }
    }

    /// How many elements of this rank's result are wrong.
    fn wrong(&self) -> u64 {
        let (rank, ranks, output) = (self.world.rank(), self.world.size(), &self.output[..]);
        let own_start = rank * self.count;
        let own_block = || if output.len() > self.count { &output[own_start..][..self.count] } else { output };
        let reduced = |terms| numbers::reduced(self.op.unwrap_or(Op::Sum), terms, ranks);
        let sent_by = |rank| numbers::input(None, rank);
        let from_each = |skipped| {
            let blocks = output.chunks(self.count).enumerate();
            blocks.map(|(sender, block)| count_wrong(block, sent_by(sender), skipped)).sum()
        };
        match self.collective {
            Collective::Barrier => 0,
            Collective::Reduce | Collective::Gather if rank != self.root => 0,
            Collective::ExclusiveScan if rank == 0 => 0,
            Collective::Allreduce | Collective::Reduce => count_wrong(output, reduced(ranks), 0),
            Collective::ReduceScatter => count_wrong(own_block(), reduced(ranks), own_start),
            Collective::Scan => count_wrong(output, reduced(rank + 1), 0),
            Collective::ExclusiveScan => count_wrong(output, reduced(rank), 0),
            Collective::Broadcast => count_wrong(output, sent_by(self.root), 0),
            Collective::Scatter => count_wrong(own_block(), sent_by(self.root), own_start),
            Collective::Allgather | Collective::Gather => from_each(0),
            Collective::Alltoall => from_each(own_start),
            Collective::Sendrecv => count_wrong(output, sent_by(neighbours(self.world).1), 0),
        }
    }
}

/// The next and the previous rank of the ring.
fn neighbours(world: &Communicator) -> (usize, usize) {
    ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size())
}
