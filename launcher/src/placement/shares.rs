//! The default binding: equal shares of a host, which follow its shape.

use ringmesh_bootstrap::hardware::{Cpu, Topology, Unit};

/// The CPUs of each of `ranks` ranks, or nothing if there are too few.
///
/// No share crosses a NUMA node, and none takes a part of one last-level cache and a part of another. Consecutive ranks
/// fill a cache before the next. Ranks share a core only when there are more of them than cores.
pub(super) fn divide(host: &Topology, ranks: usize) -> Option<Vec<Vec<Cpu>>> {
    let smallest = [Unit::Core, Unit::Thread].into_iter().find(|&unit| host.count(unit) >= ranks)?;
    let mut shares = Vec::new();
    let levels = [Unit::Package, Unit::Numa, Unit::L3, Unit::Core, Unit::Thread];
    divide_part(host, ranks, &levels, smallest, &mut shares);
    Some(shares)
}

fn divide_part(part: &Topology, ranks: usize, levels: &[Unit], smallest: Unit, shares: &mut Vec<Vec<Cpu>>) {
    let Some((&level, lower)) = levels.split_first().filter(|_| ranks > 0) else { return };
    let units = part.split(level);
    if ranks <= units.len() && level < Unit::Numa {
        let boundary = |rank: usize| rank * units.len() / ranks;
        let share = |rank| units[boundary(rank)..boundary(rank + 1)].iter().flat_map(Topology::cpus).collect();
        return shares.extend((0..ranks).map(share));
    }
    let sizes = Vec::from_iter(units.iter().map(|unit| unit.count(smallest)));
    for (unit, ranks) in units.iter().zip(apportion(&sizes, ranks)) {
        divide_part(unit, ranks, lower, smallest, shares);
    }
}

/// Gives each rank to the unit in which it gets the most room.
fn apportion(sizes: &[usize], ranks: usize) -> Vec<usize> {
    let mut counts = vec![0; sizes.len()];
    for _ in 0..ranks {
        let roomier = |best: usize, next: usize| sizes[next] * (counts[best] + 1) > sizes[best] * (counts[next] + 1);
        let best = (0..sizes.len()).fold(0, |best, next| if roomier(best, next) { next } else { best });
        counts[best] += 1;
    }
    counts
}
