//! Reads which CPUs belong together from sysfs. Each file is read once for a unit, not once for each of its CPUs.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use super::{Cpu, Unit, parse_cpu_list};

/// No processor has more caches for one thread.
const MOST_CACHES: usize = 8;

/// For each CPU that has been seen in a list, the first of that list.
#[derive(Default)]
struct Groups(HashMap<Cpu, Cpu>);

impl Groups {
    fn first_beside(&mut self, cpu: Cpu, read: impl FnOnce() -> Option<Vec<Cpu>>) -> Option<Cpu> {
        if !self.0.contains_key(&cpu) {
            self.add(read()?);
        }
        self.0.get(&cpu).copied()
    }

    fn add(&mut self, members: Vec<Cpu>) {
        self.0.extend(members.iter().map(|&member| (member, members[0])));
    }
}

/// For each of `cpus` and each `Unit`, a number that is the same for the CPUs of one unit.
pub(super) fn read(folder: &Path, cpus: &[Cpu]) -> Vec<[usize; Unit::ALL.len()]> {
    let text = |cpu: Cpu, file: &str| fs::read_to_string(folder.join(format!("cpu/cpu{cpu}/{file}"))).ok();
    let list = |cpu, file: &str| parse_cpu_list(&text(cpu, file)?);
    let mut nodes = Groups::default();
    for node in fs::read_dir(folder.join("node")).into_iter().flatten().flatten() {
        let is_node = node.file_name().as_encoded_bytes().starts_with(b"node");
        let members = is_node.then(|| parse_cpu_list(&fs::read_to_string(node.path().join("cpulist")).ok()?));
        members.flatten().into_iter().for_each(|members| nodes.add(members));
    }
    let level = |index| text(*cpus.first()?, &format!("cache/index{index}/level"))?.trim().parse().ok();
    let levels: Vec<u32> = (0..MOST_CACHES).map_while(level).collect();
    let cache = |cpu, index: Option<usize>| list(cpu, &format!("cache/index{}/shared_cpu_list", index?));
    let second = levels.iter().position(|&level| level == 2);
    let third = levels.iter().position(|&level| level == 3);

    let [mut cores, mut seconds, mut thirds]: [Groups; 3] = Default::default();
    let mut packages: HashMap<Cpu, usize> = HashMap::new();
    let units = |&cpu: &Cpu| {
        let core = cores.first_beside(cpu, || list(cpu, "topology/thread_siblings_list")).unwrap_or(cpu);
        let l2 = seconds.first_beside(cpu, || cache(cpu, second)).unwrap_or(core);
        let l3 = thirds.first_beside(cpu, || cache(cpu, third));
        let read_package =
            || text(cpu, "topology/physical_package_id").and_then(|id| id.trim().parse().ok()).unwrap_or(0);
        let package = *packages.entry(l3.unwrap_or(core)).or_insert_with(read_package);
        [cpu, core, l2, l3.unwrap_or(package), nodes.first_beside(cpu, || None).unwrap_or(package), package, 0]
    };
    cpus.iter().map(units).collect()
}
