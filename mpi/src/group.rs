//! Groups: ordered sets of processes, kept as the engine's indices of peers. In this process's world, those are the ranks.

use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::abi::*;
use crate::environment::lifecycle::running_engine;
use crate::errors::{Result, ensure, index, natural};
use crate::objects::{Objects, Ref};

static GROUPS: Objects<GroupKind, Group> = Objects::new();
static EMPTY: LazyLock<Arc<Group>> = LazyLock::new(|| Arc::new(Group { members: Vec::new(), session: SESSION_NULL }));

/// It dereferences to its members.
pub struct Group {
    members: Vec<u32>,
    /// The session that it was derived from, if any.
    pub session: SessionHandle,
}

impl Deref for Group {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.members
    }
}

pub fn get(handle: GroupHandle) -> Result<Ref<Group>> {
    if handle == GROUP_EMPTY { Ok(Ref::predefined(&EMPTY)) } else { GROUPS.get(handle) }
}

/// Gives the program a handle to a group of these peers.
pub fn hand_out(members: Vec<u32>, handle: Out<GroupHandle>) -> Result<()> {
    hand_out_in(SESSION_NULL, members, handle)
}

/// The same, for a group that is derived from a session.
pub fn hand_out_in(session: SessionHandle, members: Vec<u32>, handle: Out<GroupHandle>) -> Result<()> {
    handle.set(if members.is_empty() { GROUP_EMPTY } else { GROUPS.insert(|_| Group { members, session })? });
    Ok(())
}

/// Hands out the group that `members` makes of another.
fn derive(from: GroupHandle, new: Out<GroupHandle>, members: impl FnOnce(&[u32]) -> Result<Vec<u32>>) -> Result<()> {
    let from = get(from)?;
    hand_out_in(from.session, members(&from)?, new)
}

/// The position of each world rank among `members`.
pub fn positions(members: &[u32]) -> FxHashMap<u32, u32> {
    members.iter().copied().zip(0..).collect()
}

/// `MPI_IDENT`, `MPI_SIMILAR` or `MPI_UNEQUAL`.
pub fn compare(first: &[u32], second: &[u32]) -> i32 {
    if first == second {
        IDENT
    } else if first.len() == second.len() && select(first, second, false).is_empty() {
        SIMILAR
    } else {
        UNEQUAL
    }
}

/// Those of `members` that are in `others`, or those that are not.
pub fn select(members: &[u32], others: &[u32], inside: bool) -> Vec<u32> {
    let others: FxHashSet<_> = others.iter().collect();
    members.iter().filter(|member| others.contains(member) == inside).copied().collect()
}

/// The world ranks of some members, each named once.
fn pick(members: &[u32], ranks: impl IntoIterator<Item = i32>) -> Result<Vec<u32>> {
    let mut taken = vec![false; members.len()];
    let pick_one = |rank| {
        let position = index(rank, members.len(), ERR_RANK, "a rank")?;
        ensure(!std::mem::replace(&mut taken[position], true), ERR_RANK, || format!("rank {rank} is listed twice"))?;
        Ok(members[position])
    };
    ranks.into_iter().map(pick_one).collect()
}

fn pick_listed(members: &[u32], n: i32, ranks: Array<i32>) -> Result<Vec<u32>> {
    pick(members, ranks.slice(natural(n, ERR_ARG, "n")?)?.iter().copied())
}

fn pick_ranges(members: &[u32], n: i32, ranges: Array<i32>) -> Result<Vec<u32>> {
    let (ranges, _) = ranges.slice(3 * natural(n, ERR_ARG, "n")?)?.as_chunks();
    let mut sequences = Vec::new();
    for &[first, last, stride] in ranges {
        let span = i64::from(last) - i64::from(first);
        ensure(stride != 0 && span * i64::from(stride.signum()) >= 0, ERR_ARG, || {
            format!("a stride of {stride} does not lead from {first} to {last}")
        })?;
        let at = move |step| (i64::from(first) + step * i64::from(stride)) as i32;
        sequences.push((0..=span / i64::from(stride)).map(at));
    }
    pick(members, sequences.into_iter().flatten())
}

pub fn group_size(group: GroupHandle, size: Out<i32>) -> Result<()> {
    size.set(get(group)?.len() as i32);
    Ok(())
}

pub fn group_rank(group: GroupHandle, rank: Out<i32>) -> Result<()> {
    let me = running_engine()?.rank();
    rank.set(get(group)?.iter().position(|&member| member == me).map_or(UNDEFINED, |position| position as i32));
    Ok(())
}

pub fn group_compare(first: GroupHandle, second: GroupHandle, result: Out<i32>) -> Result<()> {
    result.set(compare(&get(first)?, &get(second)?));
    Ok(())
}

pub fn group_translate_ranks(
    from: GroupHandle,
    n: i32,
    ranks: Values<kind::Rank>,
    to: GroupHandle,
    translated: Values<kind::Rank>,
) -> Result<()> {
    let (from, to) = (get(from)?, positions(&get(to)?));
    let translate = |&rank: &i32| {
        if rank == PROC_NULL {
            return Ok(PROC_NULL);
        }
        let member = from[index(rank, from.len(), ERR_RANK, "a rank")?];
        Ok(to.get(&member).map_or(UNDEFINED, |&position| position as i32))
    };
    let results = ranks.to_vec(natural(n, ERR_ARG, "n")?)?.iter().map(translate).collect::<Result<Vec<_>>>()?;
    translated.write(&results, results.len())
}

pub fn group_union(first: GroupHandle, second: GroupHandle, new: Out<GroupHandle>) -> Result<()> {
    derive(first, new, |first| Ok([first.to_vec(), select(&get(second)?, first, false)].concat()))
}

pub fn group_intersection(first: GroupHandle, second: GroupHandle, new: Out<GroupHandle>) -> Result<()> {
    derive(first, new, |first| Ok(select(first, &get(second)?, true)))
}

pub fn group_difference(first: GroupHandle, second: GroupHandle, new: Out<GroupHandle>) -> Result<()> {
    derive(first, new, |first| Ok(select(first, &get(second)?, false)))
}

pub fn group_incl(group: GroupHandle, n: i32, ranks: Array<i32>, new: Out<GroupHandle>) -> Result<()> {
    derive(group, new, |members| pick_listed(members, n, ranks))
}

pub fn group_excl(group: GroupHandle, n: i32, ranks: Array<i32>, new: Out<GroupHandle>) -> Result<()> {
    derive(group, new, |members| Ok(select(members, &pick_listed(members, n, ranks)?, false)))
}

pub fn group_range_incl(group: GroupHandle, n: i32, ranges: Array<i32>, new: Out<GroupHandle>) -> Result<()> {
    derive(group, new, |members| pick_ranges(members, n, ranges))
}

pub fn group_range_excl(group: GroupHandle, n: i32, ranges: Array<i32>, new: Out<GroupHandle>) -> Result<()> {
    derive(group, new, |members| Ok(select(members, &pick_ranges(members, n, ranges)?, false)))
}

/// `MPI_GROUP_EMPTY` may be freed, because the constructors return it.
pub fn group_free(group: Out<GroupHandle>) -> Result<()> {
    if group.get() != GROUP_EMPTY {
        GROUPS.remove(group.get())?;
    }
    group.set(GROUP_NULL);
    Ok(())
}
