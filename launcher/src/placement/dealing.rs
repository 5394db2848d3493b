//! Deals ranks to the entries of a host list.

use ringmesh_bootstrap::hardware::Unit;

use super::policy::{Mapping, Ranking};
use super::{Planner, Shapes};
use crate::hosts::{Entry, MAX_RANKS, Placement, merge};
use crate::{Error, Result};

impl Planner {
    /// Whether the ranks that these entries take depend on their hosts' hardware.
    pub(super) fn needs_shapes(&self, entries: &[Entry]) -> bool {
        let counts_cores = || self.per_host.is_none() && entries.iter().any(|entry| entry.slots.is_none());
        match self.policy.mapping {
            Mapping::Sequence | Mapping::Rankfile => false,
            Mapping::PerUnit(_, unit) => unit != Unit::Host,
            Mapping::Span(_) => true,
            _ => self.policy.binding.width.is_some() || self.policy.ranking == Ranking::Span || counts_cores(),
        }
    }

    /// The entries in the order in which they take ranks, each with the ranks that it takes in one round.
    pub(super) fn capacities(&self, entries: &[Entry], shapes: Shapes) -> Vec<(Entry, u32)> {
        let (policy, binding) = (&self.policy, &self.policy.binding);
        let is_plain = policy.mapping == Mapping::Slot && self.per_host.is_none() && binding.width.is_none();
        let keeps_order = policy.mapping == Mapping::Sequence || self.wraps && is_plain;
        let capacity = |entry: &Entry| {
            let units = |unit: Unit| self.count_units(entry, unit, shapes);
            let slots = match (entry.slots, &policy.mapping) {
                (Some(0), _) => return 0,
                (_, Mapping::Sequence) => return 1,
                (_, Mapping::PerUnit(count, unit)) => return count.saturating_mul(units(*unit)).min(MAX_RANKS),
                (slots, _) => self.per_host.or(slots).unwrap_or_else(|| units(binding.core())),
            };
            let listed = binding.core_list.as_ref().map(|cores| cores.len() as u32);
            let cores = listed.or_else(|| binding.width.map(|_| units(binding.core())));
            let fitting = cores.map(|cores| (cores / binding.width.unwrap_or(1) as u32).max(1));
            slots.min(fitting.filter(|_| self.per_host.is_none()).unwrap_or(slots))
        };
        let entries = if keeps_order { entries.to_vec() } else { merge(entries) };
        entries.into_iter().map(|entry| (entry.clone(), capacity(&entry))).collect()
    }

    /// For each of so many ranks, a position in `hosts`.
    pub(super) fn deal(&self, hosts: &[(Entry, u32)], ranks: u64, shapes: Shapes) -> Result<Vec<usize>> {
        let policy = &self.policy;
        let mut slots = Vec::from_iter(hosts.iter().map(|&(_, slots)| slots));
        let total: u64 = slots.iter().copied().map(u64::from).sum();
        let is_exact = matches!(policy.mapping, Mapping::PerUnit(..) | Mapping::Sequence);
        if ranks > u64::from(MAX_RANKS) {
            return Err(Error::usage(format!("a job has from 1 to {MAX_RANKS} ranks, not {ranks}")));
        } else if total == 0 {
            return Err(Error::usage(if policy.avoids_this_host {
                "no host but this one has a slot"
            } else {
                "no host has a slot"
            }));
        } else if ranks > total && !policy.oversubscribes.unwrap_or(!is_exact) {
            let rule = if is_exact { "--map-by gives" } else { "oversubscription is forbidden, and the hosts have" };
            return Err(Error::usage(format!("{ranks} ranks do not fit: {rule} {total} slots")));
        } else if ranks > total && self.spreads_surplus {
            spread_surplus(hosts, &mut slots, ranks - total)?;
        }
        let ranks = ranks as usize;
        let strides = |unit| Vec::from_iter(hosts.iter().map(|(entry, _)| self.count_units(entry, unit, shapes)));
        let mut dealt = match policy.mapping {
            Mapping::Host => Placement::RoundRobin.place(&slots, ranks),
            Mapping::Span(unit) => in_turn(&slots, &strides(unit), ranks),
            _ if self.wraps || policy.mapping == Mapping::Sequence => in_turn(&slots, &slots, ranks),
            _ => Placement::Block.place(&slots, ranks),
        };
        let mut counts = vec![0; hosts.len()];
        dealt.iter().for_each(|&host| counts[host] += 1);
        match policy.ranking {
            Ranking::AsMapped => {}
            Ranking::Slot => dealt.sort_unstable(),
            Ranking::Host => dealt = Placement::RoundRobin.place(&counts, ranks),
            Ranking::Span => {
                dealt = in_turn(&counts, &strides(policy.binding.map.map_or(Unit::Host, |(unit, _)| unit)), ranks)
            }
        }
        Ok(dealt)
    }

    fn count_units(&self, entry: &Entry, unit: Unit, shapes: Shapes) -> u32 {
        if unit == Unit::Host { 1 } else { shapes(&entry.name, self.hosts.access(&entry.name))[unit as usize].max(1) }
    }
}

/// Each host in turn takes up to its stride, while it has slots left. When all slots are used, they are used again.
fn in_turn(slots: &[u32], strides: &[u32], ranks: usize) -> Vec<usize> {
    let (mut dealt, mut left) = (Vec::new(), Vec::new());
    while dealt.len() < ranks {
        if left.is_empty() {
            left.extend(slots.iter().copied().enumerate());
        }
        left.retain_mut(|(host, slots)| {
            let count = strides[*host].min(*slots).min((ranks - dealt.len()) as u32);
            dealt.extend(std::iter::repeat_n(*host, count as usize));
            *slots -= count;
            *slots > 0
        });
    }
    dealt
}

/// Open MPI's way: one more rank for each host in turn, up to its `max_slots`.
fn spread_surplus(hosts: &[(Entry, u32)], slots: &mut [u32], mut surplus: u64) -> Result<()> {
    let mut open = Vec::from_iter((0..hosts.len()).filter(|&host| slots[host] > 0));
    while surplus > 0 {
        open.retain(|&host| hosts[host].0.most.is_none_or(|most| slots[host] < most));
        if open.is_empty() {
            return Err(Error::usage(format!("{surplus} of the ranks do not fit within the hosts' max_slots")));
        }
        open.iter().take(surplus as usize).for_each(|&host| slots[host] += 1);
        surplus = surplus.saturating_sub(open.len() as u64);
    }
    Ok(())
}
