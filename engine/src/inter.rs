//! Intercommunicators: making, splitting and merging them.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use ringmesh_bootstrap::control::{decode, encode};
use ringmesh_bootstrap::dynamic::{Answer, Introduction};
use ringmesh_datatypes::Receivable;

use crate::caller::Caller;
use crate::dynamic::{Meeting, is_on_one_host};
use crate::exchange::Side;
use crate::{Call, Comm, Engine, Error, ErrorKind, Result};

/// A label for [`Engine::comm_of`], which tells apart the communicators that the same ranks make for different purposes.
pub fn label(purpose: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    purpose.hash(&mut hasher);
    hasher.finish()
}

/// Two groups in one communicator, one after the other.
#[derive(Clone)]
pub struct Intercomm {
    /// The communicator of both groups.
    pub comm: Comm,
    /// The group of this rank.
    pub local: Side,
    /// The other group.
    pub remote: Side,
}

/// How the leader of a group reaches the leader of the other.
#[derive(Clone, Copy, Debug)]
pub struct Bridge {
    id: u64,
    tag: i32,
    /// Its index among the peers.
    remote_leader: u32,
}

impl Bridge {
    /// `comm` holds both leaders, and `remote_leader` must be one of its ranks. Calls that the same leaders make over it
    /// at the same time need different tags.
    pub fn new(comm: &Comm, remote_leader: u32, tag: i32) -> Self {
        Self { id: comm.id(), tag, remote_leader: comm.world_ranks()[remote_leader as usize] }
    }

    /// Swaps lists with the remote leader.
    ///
    /// The leaders use a communicator of their own, so that no receive of the program's can take their messages.
    fn swap<T: Receivable>(&self, local: Caller, own: &[T]) -> Result<Vec<T>> {
        let (engine, other) = (local.comm.engine(), self.remote_leader);
        if local.comm.world_ranks().contains(&other) {
            let text = format!("the remote leader, world rank {}, is in the local group", engine.identity(other).rank);
            return Err(local.blame(Error::new(ErrorKind::InvalidRank, text)));
        }
        let mut leaders = [engine.rank(), other];
        leaders.sort_by_key(|&leader| engine.identity(leader));
        let pair = engine.comm_of(&leaders, label(("leaders", self.id, self.tag)));
        Ok(Caller { comm: &pair, ..local }.allgather_lists(own)?.swap_remove(1 - pair.rank() as usize))
    }

    /// The id of the remote group's communicator, then its members. These are left out unless both groups are of one
    /// world, since only there do all processes number their peers alike.
    fn meet(&self, local: Caller) -> Result<Vec<u64>> {
        let (engine, members) = (local.comm.engine(), local.comm.world_ranks());
        let is_one_world = members.iter().chain([&self.remote_leader]).all(|&member| member < engine.size());
        let listed = members.iter().filter(|_| is_one_world).map(|&member| member.into());
        let mut theirs = self.swap(local, &Vec::from_iter([local.comm.id()].into_iter().chain(listed)))?;
        if !is_one_world {
            theirs.truncate(1);
        }
        Ok(theirs)
    }

    fn introduce(&self, local: Caller, ours: &Introduction, outward: bool) -> Result<Answer> {
        let theirs = decode(&self.swap(local, &encode(ours))?)?;
        Ok(if outward || is_on_one_host([ours, &theirs]) { Answer::Group(theirs) } else { Answer::NeedsNetwork })
    }
}

impl Intercomm {
    /// Between the ranks of `comm` below `boundary` and the rest.
    pub fn between(comm: Comm, boundary: u32) -> Self {
        let (low, high) = (Side { first: 0, len: boundary }, Side { first: boundary, len: comm.size() - boundary });
        let (local, remote) = if comm.rank() < boundary { (low, high) } else { (high, low) };
        Self { comm, local, remote }
    }

    /// Between two lists of world ranks, with no message. It is an error if they share a rank.
    pub fn of_groups(engine: &Engine, local: &[u32], remote: &[u32], label: u64) -> Result<Self> {
        let members = HashSet::<&u32>::from_iter(local);
        if let Some(member) = remote.iter().find(|member| members.contains(member)) {
            let text = format!("world rank {} is in both groups", engine.identity(*member).rank);
            return Err(Error::new(ErrorKind::InvalidArgument, text));
        }
        // Both groups get the same communicator, because both put the one with the lower first member first.
        let first = |group: &[u32]| group.first().map(|&member| engine.identity(member));
        let (low, high) = if first(local) < first(remote) { (local, remote) } else { (remote, local) };
        Ok(Self::between(engine.comm_of(&[low, high].concat(), label), low.len() as u32))
    }

    /// Between the ranks of `local` and those of another communicator. A collective on both.
    ///
    /// Only the leader's `bridge` counts. If it has none, because its arguments were refused, its whole group fails.
    pub fn create(local: Caller, leader: u32, bridge: Option<Bridge>) -> Result<Self> {
        let met = bridge.filter(|_| local.comm.rank() == leader).map_or(Ok(Vec::new()), |bridge| bridge.meet(local));
        let mut description = met.clone().unwrap_or_default();
        local.broadcast_list(&mut description, leader)?;
        met?;
        let Some((&remote_id, remote)) = description.split_first() else {
            let text = format!("the local leader, rank {leader}, could not reach the remote one");
            return Err(local.blame(Error::new(ErrorKind::InvalidUsage, text)));
        };
        if remote.is_empty() {
            let introduce =
                |ours, outward| bridge.expect("the leader has met the other").introduce(local, &ours, outward);
            return Meeting::new(local, leader, false).hold(introduce);
        }
        // Threads may join the same ranks at once, but never through the same two communicators.
        let (id, remote) = (local.comm.id(), Vec::from_iter(remote.iter().map(|&member| member as u32)));
        let label = label(("inter", id.min(remote_id), id.max(remote_id)));
        Self::of_groups(local.comm.engine(), local.comm.world_ranks(), &remote, label)
            .map_err(|error| local.blame(error))
    }

    /// Between the ranks of each group that give one colour, ordered by key. `None` if either group has none.
    pub fn split(&self, call: Call, color: Option<u32>, key: i32) -> Result<Option<Self>> {
        // The groups stay apart, and in their order.
        let order = (i64::from(self.local.first != 0) << 32) + i64::from(key);
        let Some(child) = self.comm.split(call, color, order)? else { return Ok(None) };
        let low = if self.local.first == 0 { self.local } else { self.remote };
        let low = HashSet::<&u32>::from_iter(low.world_ranks(&self.comm));
        let boundary = child.world_ranks().iter().filter(|member| low.contains(member)).count() as u32;
        Ok((1..child.size()).contains(&boundary).then(|| Self::between(child, boundary)))
    }

    /// One communicator of both groups, in which a group that says `high` comes second. `caller` is on [`Self::comm`].
    pub fn merge(&self, caller: Caller, high: bool) -> Result<Comm> {
        let is_high = caller.allgather(u8::from(high))?;
        let key = |side: Side| (is_high[side.first as usize], side.first);
        Ok(self.merged(key(self.local) < key(self.remote)))
    }

    /// The same with no message, where both groups know which comes first.
    pub fn merged(&self, local_first: bool) -> Comm {
        let sides = if local_first { [self.local, self.remote] } else { [self.remote, self.local] };
        let order = Vec::from_iter(sides.into_iter().flat_map(Side::ranks));
        self.comm.subset(&order).expect("every rank is in one of the groups")
    }
}
