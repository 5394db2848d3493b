//! The ranks that have a file open, and how they come to one outcome.

use std::hash::{BuildHasher, Hash};

use bytemuck::Pod;
use ringmesh_collectives::{Kernel, Op};
use ringmesh_datatypes::Basic;
use ringmesh_engine::{Call, Collective, Comm, Reducer};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::error::ensure;
use crate::memory::with_buffer;
use crate::{Error, ErrorKind, Result};

/// The most bytes of an error's text that reach the other ranks.
const LONGEST_TEXT: usize = 2048;

/// One rank's part in one collective call.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    pub comm: &'a Comm,
    pub call: Call,
}

impl Team<'_> {
    pub fn is_root(self) -> bool {
        self.comm.rank() == 0
    }

    pub fn allgather<T: Pod>(self, own: T) -> Result<Vec<T>> {
        let mut all = vec![own; self.comm.size() as usize];
        self.run(&mut all, Basic::Byte, |output| Collective::Allgather { input: None, output })?;
        Ok(all)
    }

    /// Replaces the value for each rank by the one from it.
    pub fn all_to_all<T: Pod>(self, values: &mut [T]) -> Result<()> {
        self.run(values, Basic::Byte, |output| Collective::AllToAll { input: None, output })
    }

    fn run<T: Pod>(
        self,
        values: &mut [T],
        basic: Basic,
        collective: impl FnOnce(ringmesh_engine::Buffer) -> Collective,
    ) -> Result<()> {
        Ok(with_buffer(values, basic, |buffer| self.comm.run(self.call, &collective(buffer)))?)
    }

    /// Fails on all ranks if `outcome` is a failure on any.
    pub fn agree<T>(self, outcome: Result<T>) -> Result<T> {
        self.agree_on("the same call", (), outcome, &mut [])
    }

    /// Like [`Self::agree`]. It also fails unless `same` is the same on all ranks, and replaces each of `greatest` by
    /// the greatest on any rank. `what` says in words what all ranks must make.
    pub fn agree_on<T>(self, what: &str, same: impl Hash, outcome: Result<T>, greatest: &mut [usize]) -> Result<T> {
        // One length for every call, so that ranks in different calls get to compare them.
        let mut words = [0; 12];
        let (digest, size) = (FxBuildHasher.hash_one((what, same)) as usize, self.comm.size());
        words[..3].copy_from_slice(&[
            outcome.as_ref().map_or((size - self.comm.rank()) as usize, |_| 0),
            digest,
            !digest,
        ]);
        words[3..][..greatest.len()].copy_from_slice(greatest);
        let reducer = Reducer::Builtin(Kernel::new(Op::Max, Basic::U64).expect("integers have a maximum"));
        self.run(&mut words, Basic::U64, |output| Collective::Allreduce { input: None, output, reducer })?;
        if words[0] != 0 {
            let first_failure = self.failure_of(size.saturating_sub(words[0] as u32), outcome.as_ref().err())?;
            return outcome.and(Err(first_failure));
        }
        ensure(words[1] == !words[2], ErrorKind::NotSame, || format!("all ranks of the file must make {what}"))?;
        greatest.copy_from_slice(&words[3..][..greatest.len()]);
        outcome
    }

    /// The error of rank `root`, which has one.
    fn failure_of(self, root: u32, own: Option<&Error>) -> Result<Error> {
        let mut bytes = own.map_or_else(Vec::new, |own| [&[own.kind().code()], own.to_string().as_bytes()].concat());
        bytes.resize(LONGEST_TEXT, 0);
        self.run(&mut bytes, Basic::Byte, |buffer| Collective::Broadcast { buffer, root })?;
        let (rank, text) = (self.comm.world_ranks()[root as usize], String::from_utf8_lossy(&bytes[1..]));
        let text =
            format!("rank {rank} on {} failed: {}", self.comm.engine().host_of(rank), text.trim_end_matches('\0'));
        Ok(Error::new(ErrorKind::from_code(bytes[0]), text))
    }

    /// Has rank 0 alone do `action`, and gives all ranks its outcome.
    pub fn at_root(self, action: impl FnOnce() -> Result<usize>) -> Result<usize> {
        let outcome = if self.is_root() { action() } else { Ok(0) };
        let mut value = [*outcome.as_ref().unwrap_or(&0)];
        self.agree_on("the same call", (), outcome, &mut value).map(|_| value[0])
    }
}

/// How the ranks of a communicator are spread over hosts.
pub struct Hosts {
    /// Each rank with its place among the ranks of its host: all first ones, then all second ones, and so on.
    by_place: Vec<(u32, u32)>,
}

impl Hosts {
    pub fn of(comm: &Comm) -> Self {
        let mut seen = FxHashMap::default();
        let mut place = |world_rank: u32| {
            let count = seen.entry(comm.engine().host_of(world_rank)).or_insert(0);
            *count += 1;
            *count - 1
        };
        let mut by_place: Vec<_> = comm.world_ranks().iter().map(|&rank| place(rank)).zip(0..).collect();
        by_place.sort_unstable();
        Self { by_place }
    }

    pub fn are_several(&self) -> bool {
        self.ranks_with(1) > 1
    }

    /// How many ranks there are if each host gives at most `per_host`.
    pub fn ranks_with(&self, per_host: usize) -> usize {
        self.by_place.partition_point(|&(place, _)| (place as usize) < per_host)
    }

    /// The aggregator with this number. Any first few are spread evenly over the hosts.
    pub fn aggregator(&self, index: usize) -> u32 {
        self.by_place[index].1
    }
}
