//! Collective access. Where it pays, aggregators gather the ranks' small pieces into long reads and writes.

mod pattern;
mod read;
mod rounds;
mod write;

use bytemuck::{Pod, Zeroable};
use ringmesh_engine::Buffer;

use self::rounds::{Rounds, Windows};
use crate::error::ensure;
use crate::hints::Hints;
use crate::independent::{self, LOCAL_STAGING, mapping_pays};
use crate::storage::Storage;
use crate::team::{Hosts, Team};
use crate::view::Pieces;
use crate::{Direction, ErrorKind, Result};

/// The tags of a share's two messages.
const PATTERN: i32 = 0;
const DATA: i32 = 1;

/// Runs of this length are worth a system call each: on a local file system, and on any other.
const LONG_RUN: [usize; 2] = [32 << 10, 1 << 20];
/// An exchange costs about as much as this many system calls on a local file, for each rank.
const EXCHANGE_COST: usize = 8;
/// A rank that maps a range pays for its gaps too. Beyond this many ranks in one range, an exchange costs less.
const MOST_MAPPERS: usize = 4;

/// What each rank tells the others of its access.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Summary {
    start: usize,
    end: usize,
    bytes: usize,
    runs: usize,
    writes: usize,
}

/// Lets the engine's thread move the posted messages while this one waits for a remote file system.
fn overlap_with_io(team: Team, storage: &Storage) {
    if !storage.system.is_local() {
        team.comm.engine().hand_over();
    }
}

/// Whether two-phase access is likely to be faster than each rank on its own.
fn aggregation_pays(all: &[Summary], span: usize, hints: &Hints, direction: Direction) -> bool {
    let is_local = hints.limits.is_local;
    let total = |of: fn(&Summary) -> usize| all.iter().map(of).fold(0, usize::saturating_add);
    let (bytes, runs, spans) = (total(|rank| rank.bytes), total(|rank| rank.runs), total(|rank| rank.end - rank.start));
    if runs <= 1 || bytes / runs >= LONG_RUN[usize::from(!is_local)] {
        return false;
    }
    if !is_local {
        // Runs that stay apart would only go to the file system from fewer ranks.
        return spans > span || bytes >= span / 2;
    }
    let mapped = hints.mmap.decide(true) && mapping_pays(direction, runs, spans);
    // Aggregators write around gaps with a call for each, which a mapping does not need.
    let leaves_gaps = direction == Direction::Write && bytes < span;
    spans > span && runs > EXCHANGE_COST * all.len() && !(mapped && (leaves_gaps || spans / span <= MOST_MAPPERS))
}

/// An aggregator holds a window, as many marks, and staging memory of twice the size.
fn window_size(hints: &Hints, aggregators: usize, span: usize) -> usize {
    let most = if hints.limits.is_local {
        (hints.cb_buffer_size / 4).min(2 * LOCAL_STAGING)
    } else {
        hints.cb_buffer_size / 4
    };
    let unit = if hints.alignment() <= most { hints.alignment() } else { 1 << most.ilog2() };
    span.div_ceil(aggregators).next_multiple_of(unit).min(most - most % unit)
}

/// One rank's part in a collective access.
pub struct Transfer<'a> {
    pub team: Team<'a>,
    pub hosts: &'a Hosts,
    pub storage: &'a Storage,
    pub hints: &'a Hints,
    pub direction: Direction,
}

impl Transfer<'_> {
    /// Returns how many bytes this rank moved. The outer error is one that all ranks have met; the inner one is this
    /// rank's alone.
    pub fn run(&self, pieces: Pieces, memory: &Buffer) -> Result<Result<usize>> {
        let Self { team, hosts, storage, hints, direction } = *self;
        let buffer_size = hints.buffer_size(direction, true);
        let alone = || independent::transfer(storage, hints, direction, buffer_size, pieces, memory);
        let switch = if direction == Direction::Read { hints.cb_read } else { hints.cb_write };
        let all_may_map = hints.mmap.decide(true) && team.comm.size() as usize <= MOST_MAPPERS;
        if team.comm.size() == 1 || !switch.decide(!all_may_map) {
            return Ok(alone());
        }
        // A view that goes back and forth cannot be cut into windows, so its rank only helps the others.
        let shared = if pieces.ascend() { pieces } else { pieces.take(0) };
        let span = if shared.is_empty() { 0..0 } else { shared.span() };
        let all = team.allgather(Summary {
            start: span.start,
            end: span.end,
            bytes: shared.len(),
            runs: if span.len() == shared.len() { shared.len().min(1) } else { shared.runs() },
            writes: (direction == Direction::Write).into(),
        })?;
        let fits =
            |rank: &Summary| rank.writes == all[0].writes && rank.start <= rank.end && rank.end <= isize::MAX as usize;
        ensure(all.iter().all(fits), ErrorKind::NotSame, || "some ranks read the file while others write it".into())?;

        let present = || all.iter().filter(|rank| rank.start < rank.end);
        let (start, end) = (present().map(|rank| rank.start).min(), present().map(|rank| rank.end).max());
        let Some((start, end)) = start.zip(end) else { return Ok(alone()) };
        if !switch.decide(aggregation_pays(&all, end - start, hints, direction)) {
            return Ok(alone());
        }
        let aggregators = hints.cb_nodes.min(all.len());
        let windows = Windows { size: window_size(hints, aggregators, end - start), aggregators, hosts };
        tracing::debug!(path = ?storage.path, ?direction, aggregators, window = windows.size, "two-phase access");
        // A rank must see its own writes in order, also where another host accesses the file for it.
        let settle = |outcome| if hints.limits.crosses_caches { self.settle(outcome).map(Ok) } else { Ok(outcome) };
        settle(Ok(0))??;
        let rounds = Rounds::new(team, windows, shared, start);
        let outcome = match direction {
            Direction::Read => read::read(rounds, storage, memory)?,
            Direction::Write => settle(write::write(rounds, storage, memory)?.map(|()| shared.len()))?,
        };
        Ok(outcome.and_then(|moved| if shared.len() < pieces.len() { alone() } else { Ok(moved) }))
    }

    /// Makes the caches of all hosts agree with what has been written.
    fn settle(&self, outcome: Result<usize>) -> Result<usize> {
        self.team
            .agree(outcome.and_then(|moved| self.storage.publish().map(|()| moved)))
            .inspect(|_| self.storage.refresh())
    }
}
