//! Which CPUs each rank of a host gets. Free of I/O.

use ringmesh_bootstrap::hardware::{Cpu, Topology, Unit};
use serde::{Deserialize, Serialize};

use super::rankfile::Slots;
use super::shares;
use crate::RankSet;

/// What a rank is bound to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Target {
    /// Whatever the other options imply, and else an equal share of the host.
    #[default]
    Default,
    Nothing,
    /// So many of this unit.
    Units(Unit, usize),
    /// One CPU, in the kernel's order.
    EachCpu,
    /// For each local rank, its CPUs by the kernel's numbers.
    Listed(Vec<Vec<Cpu>>),
}

/// The order in which the ranks of a host take the places that were made for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum LocalOrder {
    #[default]
    AsMapped,
    /// In the order of the cores.
    Fill,
    /// One of each such unit in turn.
    Cycle(Unit),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Binding {
    pub target: Target,
    /// Ranks are dealt in turn to groups of so many of this unit.
    pub map: Option<(Unit, usize)>,
    /// Each group gets so many consecutive ranks at a time.
    pub per_unit: Option<usize>,
    /// Each rank gets so many cores.
    pub width: Option<usize>,
    /// Only these cores are used, by their logical numbers.
    pub core_list: Option<Vec<usize>>,
    /// Each rank gets one core of that list, in its order.
    pub is_ordered: bool,
    /// A hardware thread counts as a core.
    pub counts_threads: bool,
    /// Whether ranks may share the cores that they are bound to, if the user has said.
    pub overloads: Option<bool>,
    pub order: LocalOrder,
    /// The user wants to be told the result.
    pub is_reported: bool,
}

impl Binding {
    /// For a spawned world, since the others have taken their shares of the cores.
    pub(crate) fn none() -> Binding {
        Binding { target: Target::Nothing, ..Binding::default() }
    }
}

/// The result for one host.
#[derive(Debug)]
pub(crate) struct Bound {
    /// For each local rank. None leaves it unbound.
    pub cpus: Vec<Option<Vec<Cpu>>>,
    pub reason: &'static str,
    /// What was asked for and could not be done.
    pub warning: Option<String>,
}

impl Binding {
    /// The unit that the options count as a core.
    pub(crate) fn core(&self) -> Unit {
        if self.counts_threads || matches!(self.target, Target::Units(Unit::Thread, _)) {
            Unit::Thread
        } else {
            Unit::Core
        }
    }

    /// `quota` is the number of CPUs that a cgroup lets the job keep busy. `slots` come from a rank file, if any.
    /// The topology is read only if it matters.
    pub(crate) fn assign(
        &self,
        topology: &impl std::ops::Deref<Target = Topology>,
        ranks: usize,
        quota: usize,
        slots: &[Slots],
    ) -> Result<Bound, String> {
        let bound =
            |cpus: Vec<Vec<Cpu>>, reason| Bound { cpus: cpus.into_iter().map(Some).collect(), reason, warning: None };
        let unbound = |reason| Bound { cpus: vec![None; ranks], reason, warning: None };
        let is_implied = self.target == Target::Default && self.width.is_none() && self.core_list.is_none();
        Ok(match &self.target {
            Target::Nothing => unbound("binding is turned off"),
            _ if !slots.is_empty() => {
                let cpus = slots.iter().map(|slots| slots.resolve(topology, self.core()));
                bound(cpus.collect::<Result<_, _>>()?, "the rank file says so")
            }
            Target::Listed(lists) => listed(topology, lists, ranks),
            Target::EachCpu => {
                let mut cpus = topology.cpus();
                cpus.sort_unstable();
                bound(cpus.into_iter().cycle().take(ranks).map(|cpu| vec![cpu]).collect(), "--bind-to says so")
            }
            _ if is_implied && ranks > quota => unbound("the host has more ranks than usable cores"),
            _ if is_implied && self.map.is_none() && ranks == 1 => unbound("it is the only rank of its host"),
            _ if is_implied && self.map.is_none() => match shares::divide(topology, ranks) {
                Some(shares) => bound(self.reorder(topology, shares), "the ranks share the cores equally"),
                None => unbound("the host has more ranks than usable cores"),
            },
            _ => bound(self.as_asked(topology, ranks)?, "the options say so"),
        })
    }

    fn as_asked(&self, host: &Topology, ranks: usize) -> Result<Vec<Vec<Cpu>>, String> {
        let listed = self.core_list.as_ref().map(|list| pick(host, self.core(), list)).transpose()?;
        let usable = listed.as_ref().map_or_else(|| host.clone(), |cores| host.only(&cores.concat()));
        let (unit, count) = match (self.width, &self.target, self.map, listed) {
            (_, _, _, Some(cores)) if self.is_ordered => return Ok(cores.into_iter().cycle().take(ranks).collect()),
            (Some(width), ..) => (self.core(), width),
            (_, &Target::Units(unit, count), ..) | (_, _, Some((unit, count)), _) => (unit, count),
            _ => (Unit::Host, 1),
        };
        // A rank of several cores does not fit into one, so mapping by core means one after the other.
        let map = self.map.filter(|&(by, _)| self.width.is_none() || by > Unit::Core).unwrap_or((Unit::Host, 1));
        let groups: Vec<Vec<Cpu>> =
            usable.split(map.0).chunks(map.1).map(|units| units.iter().flat_map(Topology::cpus).collect()).collect();
        let units: Vec<Vec<Cpu>> = usable.split(unit).iter().map(Topology::cpus).collect();
        if groups.is_empty() {
            return Err("its CPUs cannot be read".to_owned());
        }
        let run = self.per_unit.filter(|_| map.0 != Unit::Host).unwrap_or(1);
        let mut taken = vec![0; groups.len()];
        let mut places = Vec::new();
        for group in (0..ranks).map(|rank| rank / run % groups.len()) {
            let inside = Vec::from_iter(units.iter().filter(|unit| unit.iter().any(|cpu| groups[group].contains(cpu))));
            let is_refused = self.overloads.map_or(self.width.is_some(), |allowed| !allowed) && unit <= Unit::Core;
            if is_refused && taken[group] + count > inside.len() {
                let (has, whole) =
                    (inside.len(), if map.0 == Unit::Host { "it".to_owned() } else { format!("a {}", map.0.name()) });
                return Err(format!(
                    "{ranks} ranks of {count} {} each do not fit, since {whole} has {has}; --bind-to :overload-allowed lets them share",
                    if unit == Unit::Thread { "threads" } else { "cores" }
                ));
            }
            places.push(
                (taken[group]..)
                    .take(count.min(inside.len()))
                    .flat_map(|at| inside[at % inside.len()].clone())
                    .collect(),
            );
            taken[group] += count;
        }
        Ok(self.reorder(&usable, places))
    }

    fn reorder(&self, host: &Topology, mut places: Vec<Vec<Cpu>>) -> Vec<Vec<Cpu>> {
        let cycle = match self.order {
            LocalOrder::AsMapped => return places,
            LocalOrder::Fill => Unit::Host,
            LocalOrder::Cycle(unit) => unit,
        };
        let (logical, units) = (host.cpus(), Vec::from_iter(host.split(cycle).iter().map(Topology::cpus)));
        places.sort_by_key(|place| logical.iter().position(|cpu| place.contains(cpu)));
        let mut seen = vec![0; units.len()];
        let mut turn = |place: &Vec<Cpu>| {
            let unit = units.iter().position(|unit| unit.contains(&place[0])).unwrap_or(0);
            seen[unit] += 1;
            seen[unit]
        };
        let mut turns = Vec::from_iter(places.into_iter().map(|place| (turn(&place), place)));
        turns.sort_by_key(|&(turn, _)| turn);
        turns.into_iter().map(|(_, place)| place).collect()
    }
}

/// As in Hydra, ranks beyond the lists are not bound.
fn listed(host: &Topology, lists: &[Vec<Cpu>], ranks: usize) -> Bound {
    let usable = |rank: usize| Some(host.only(lists.get(rank)?).cpus()).filter(|cpus| !cpus.is_empty());
    let all = host.cpus();
    let absent = Vec::from_iter(lists.iter().take(ranks).flatten().copied().filter(|cpu| !all.contains(cpu)));
    let warning = format!("CPUs {} are not among the usable ones, {}", numbers(&absent), numbers(&all));
    Bound {
        cpus: (0..ranks).map(usable).collect(),
        reason: "the list of CPUs says so",
        warning: (!absent.is_empty()).then_some(warning),
    }
}

/// The CPUs of the units with these logical numbers.
pub(super) fn pick(host: &Topology, unit: Unit, wanted: &[usize]) -> Result<Vec<Vec<Cpu>>, String> {
    let units = host.split(unit);
    let absent =
        |number| format!("it has no {} {number}: the job may use {}, which count from 0", unit.name(), units.len());
    wanted.iter().map(|&number| units.get(number).map(Topology::cpus).ok_or_else(|| absent(number))).collect()
}

/// Where these CPUs lie, as `package 0, NUMA node 0, cores 0-1 (CPUs 0-1,8-9)`. Units have their logical numbers.
pub(crate) fn describe(host: &Topology, cpus: &[Cpu]) -> String {
    let name = |unit: Unit, noun: &str| {
        let touched = (0..).zip(host.split(unit)).filter(|(_, part)| part.cpus().iter().any(|cpu| cpus.contains(cpu)));
        let touched = Vec::from_iter(touched.map(|(number, _)| number));
        format!("{noun}{} {}", if touched.len() == 1 { "" } else { "s" }, numbers(&touched))
    };
    let (package, node, cache) =
        (name(Unit::Package, "package"), name(Unit::Numa, "NUMA node"), name(Unit::L3, "L3 cache"));
    format!(
        "{package}, {node}, {cache}, {} (CPU{} {})",
        name(Unit::Core, "core"),
        if cpus.len() == 1 { "" } else { "s" },
        numbers(cpus)
    )
}

fn numbers(numbers: &[usize]) -> RankSet {
    numbers.iter().map(|&number| number as u32).collect()
}
