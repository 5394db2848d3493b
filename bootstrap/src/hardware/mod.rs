//! The shape of a host: which of its CPUs share a core, a cache, a NUMA node or a package.

mod sysfs;

use std::path::Path;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

/// A kind of part of a host, from the smallest to the largest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Unit {
    /// A hardware thread, which the kernel calls a CPU.
    Thread,
    /// A core, with its first-level caches.
    Core,
    /// A second-level cache.
    L2,
    /// A last-level cache.
    L3,
    /// A NUMA node.
    Numa,
    /// A socket.
    Package,
    /// The whole host.
    Host,
}

impl Unit {
    /// From the smallest to the largest.
    pub const ALL: [Unit; 7] = [Unit::Thread, Unit::Core, Unit::L2, Unit::L3, Unit::Numa, Unit::Package, Unit::Host];

    /// Reads the names that hwloc and the launchers of Open MPI and MPICH use, in either case.
    pub fn from_name(name: &str) -> Option<Unit> {
        Some(match name.to_ascii_lowercase().as_str() {
            "hwthread" | "hwt" | "thread" | "pu" => Unit::Thread,
            "core" | "l1" | "l1cache" | "l1dcache" | "l1icache" | "l1ucache" => Unit::Core,
            "l2" | "l2cache" | "l2dcache" | "l2icache" | "l2ucache" => Unit::L2,
            "l3" | "l3cache" | "l3dcache" | "l3icache" | "l3ucache" => Unit::L3,
            "numa" | "numanode" => Unit::Numa,
            "package" | "pack" | "socket" | "skt" => Unit::Package,
            "node" | "machine" | "board" => Unit::Host,
            _ => return None,
        })
    }

    /// hwloc's name for it.
    pub fn name(self) -> &'static str {
        ["PU", "Core", "L2Cache", "L3Cache", "NUMANode", "Package", "Machine"][self as usize]
    }
}

/// The kernel's number for a hardware thread.
pub type Cpu = usize;

/// Some of a host's CPUs, in logical order: those that share a unit follow each other, and units count from 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Topology {
    /// For each CPU and each `Unit`, a number that the CPUs of one unit share. For a thread it is the CPU's own.
    cpus: Vec<[usize; Unit::ALL.len()]>,
}

impl Topology {
    /// The CPUs that this process may run on.
    pub fn usable() -> Topology {
        Topology::of(&allowed_cpus())
    }

    /// These CPUs of this host.
    pub fn of(cpus: &[Cpu]) -> Topology {
        Topology::read(Path::new("/sys/devices/system"), cpus)
    }

    /// These CPUs, as a folder in the form of `/sys/devices/system` describes them. Where it is silent, each CPU is a
    /// core of its own, and all share one last-level cache, NUMA node and package.
    pub fn read(folder: &Path, cpus: &[Cpu]) -> Topology {
        let mut cpus = sysfs::read(folder, cpus);
        // A cache may span several NUMA nodes, and a NUMA node several packages.
        cpus.sort_by_key(|units| {
            [Unit::Package, Unit::Numa, Unit::L3, Unit::L2, Unit::Core, Unit::Thread].map(|unit| units[unit as usize])
        });
        Topology { cpus }
    }

    /// Its CPUs, in logical order.
    pub fn cpus(&self) -> Vec<Cpu> {
        self.cpus.iter().map(|units| units[Unit::Thread as usize]).collect()
    }

    /// Its units of one kind, in logical order.
    pub fn split(&self, unit: Unit) -> Vec<Topology> {
        let mut parts: Vec<Topology> = Vec::new();
        for cpu in &self.cpus {
            match parts.iter_mut().rfind(|part| part.cpus[0][unit as usize] == cpu[unit as usize]) {
                Some(part) => part.cpus.push(*cpu),
                None => parts.push(Topology { cpus: vec![*cpu] }),
            }
        }
        parts
    }

    /// How many units of one kind it has.
    pub fn count(&self, unit: Unit) -> usize {
        self.split(unit).len()
    }

    /// The part that is made of these CPUs.
    pub fn only(&self, cpus: &[Cpu]) -> Topology {
        Topology {
            cpus: self.cpus.iter().copied().filter(|units| cpus.contains(&units[Unit::Thread as usize])).collect(),
        }
    }

    /// If all of it lies in one unit of this kind: a number that tells that unit from the host's others.
    pub fn within(&self, unit: Unit) -> Option<usize> {
        let first = self.cpus.first()?[unit as usize];
        self.cpus.iter().all(|units| units[unit as usize] == first).then_some(first)
    }

    /// If all of it lies in one NUMA node: a number for that node and, if it has just one, its last-level cache.
    pub fn cache_domain(&self) -> Option<u32> {
        Some((self.within(Unit::Numa)? << 16 | self.within(Unit::L3).unwrap_or(0xffff)) as u32)
    }
}

/// The CPUs in this process's affinity mask.
pub fn allowed_cpus() -> Vec<Cpu> {
    let Ok(mask) = sched_getaffinity(Pid::from_raw(0)) else { return Vec::new() };
    (0..CpuSet::count()).filter(|&cpu| mask.is_set(cpu) == Ok(true)).collect()
}

/// Reads a list such as `4-7,0`, and keeps its order.
pub fn parse_cpu_list(list: &str) -> Option<Vec<usize>> {
    let mut numbers = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u16, u16) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        if first > last || numbers.len() > usize::from(u16::MAX) {
            return None;
        }
        numbers.extend((first..=last).map(usize::from));
    }
    Some(numbers)
}
