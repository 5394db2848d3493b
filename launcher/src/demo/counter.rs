//! Every rank adds to one counter on rank 0, in three ways. Only the first loses updates.

use std::time::Instant;

use ringmesh::{Communicator, Op, ReservationWindow, Window};

use crate::cli::print;
use crate::{Error, Result};

pub(super) const RANKS: u32 = 5;
const ADDITIONS: u64 = 1000;

pub(super) fn run(world: &Communicator) -> Result<()> {
    if world.rank() == 0 {
        print(&format!("Each of {} ranks adds 1 to a counter on rank 0, {ADDITIONS} times.", world.size()))?;
    }
    let len = usize::from(world.rank() == 0);

    let plain = Window::<u64>::allocate(world, len)?;
    count(world, "get/put", &plain, || {
        let mut value = 0u64;
        plain.get(&mut value, 0, 0)?;
        plain.put(&(value + 1), 0, 0)?;
        plain.flush(0).map(|()| 0)
    })?;

    let reserved = ReservationWindow::<u64>::allocate(world, len)?;
    let by_reservation = count(world, "LL/SC", &reserved, || Ok(reserved.update(0, 0, |value| value + 1)?.retries))?;

    let atomic = Window::<u64>::allocate(world, len)?;
    let by_addition = count(world, "fetch-and-add", &atomic, || atomic.fetch_and_op(1, 0, 0, Op::Sum).map(|_| 0))?;

    if [by_reservation, by_addition] == [expected(world); 2] {
        Ok(())
    } else {
        Err(Error::new(format!("an atomic counter did not reach {}", expected(world))))
    }
}

fn expected(world: &Communicator) -> u64 {
    world.size() as u64 * ADDITIONS
}

/// Returns what the counter reached. `add_one` returns how often it had to try again.
fn count(
    world: &Communicator,
    name: &str,
    counter: &Window<u64>,
    add_one: impl Fn() -> ringmesh::Result<u64>,
) -> Result<u64> {
    counter.fence()?;
    let start = Instant::now();
    let mut retries = (0..ADDITIONS).map(|_| add_one()).sum::<ringmesh::Result<u64>>()?;
    counter.fence()?;
    let (milliseconds, reached) = (start.elapsed().as_secs_f64() * 1e3, counter.load(0, 0)?);
    world.allreduce_in_place(&mut retries, Op::Sum)?;
    if world.rank() == 0 {
        let (result, lost) = (format!("{name} {reached}"), expected(world).saturating_sub(reached));
        print(&format!("{result:<20} {lost:>5} lost  {retries:>6} retries  {milliseconds:>8.2} ms"))?;
    }
    Ok(reached)
}
