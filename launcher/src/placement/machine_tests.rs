//! Binding on real machines, described as their kernels describe them in sysfs.

use std::fs;
use std::sync::LazyLock;

use ringmesh_bootstrap::hardware::{Cpu, Topology, Unit};

use super::{Policy, Slots, rankfile};
use crate::{JobOptions, RankSet};

/// Where a core lies. Its threads are the CPUs `core`, `core + cores` and so on.
struct Core {
    package: usize,
    node: usize,
    cache: usize,
}

fn machine(cores: usize, threads: usize, core: fn(usize) -> Core) -> Topology {
    let folder = tempfile::tempdir().unwrap();
    let write = |path: String, text: String| {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text + "\n")).unwrap();
    };
    let cpus = Vec::from_iter(0..cores * threads);
    let list = |is_member: &dyn Fn(usize) -> bool| {
        show(&Vec::from_iter(cpus.iter().copied().filter(|cpu| is_member(cpu % cores))))
    };
    for cpu in 0..cores {
        let (here, siblings) = (core(cpu), list(&|other| other == cpu));
        write(format!("node/node{}/cpulist", here.node), list(&|other| core(other).node == here.node));
        write(format!("cpu/cpu{cpu}/topology/physical_package_id"), here.package.to_string());
        write(format!("cpu/cpu{cpu}/topology/thread_siblings_list"), siblings.clone());
        write(format!("cpu/cpu{cpu}/cache/index2/shared_cpu_list"), siblings);
        write(format!("cpu/cpu{cpu}/cache/index3/shared_cpu_list"), list(&|other| core(other).cache == here.cache));
    }
    (0..)
        .zip([1, 1, 2, 3])
        .for_each(|(index, level)| write(format!("cpu/cpu0/cache/index{index}/level"), level.to_string()));
    Topology::read(folder.path(), &cpus)
}

/// Two Xeon E5-2680 v3 of 12 cores, in a server that numbers the sockets' cores in turn.
static HASWELL: LazyLock<Topology> =
    LazyLock::new(|| machine(24, 2, |core| Core { package: core % 2, node: core % 2, cache: core % 2 }));
/// Two Xeon Gold 6248 of 20 cores with sub-NUMA clustering: each cache spans two NUMA nodes.
static CASCADE_LAKE: LazyLock<Topology> =
    LazyLock::new(|| machine(40, 2, |core| Core { package: core / 20, node: core / 10, cache: core / 20 }));
/// Two EPYC 7763 of 64 cores, with four NUMA nodes each: a cache for each chiplet of 8 cores.
static MILAN: LazyLock<Topology> =
    LazyLock::new(|| machine(128, 2, |core| Core { package: core / 64, node: core / 16, cache: core / 8 }));
/// One EPYC 7402 of 24 cores as one NUMA node, without threads: a cache for each 3 cores.
static ROME: LazyLock<Topology> =
    LazyLock::new(|| machine(24, 1, |core| Core { package: 0, node: 0, cache: core / 3 }));

fn show(cpus: &[Cpu]) -> String {
    RankSet::from_iter(cpus.iter().map(|&cpu| cpu as u32)).to_string()
}

fn assign(host: &Topology, flags: &str, ranks: usize, slots: &[Slots]) -> Result<Vec<Option<Vec<Cpu>>>, String> {
    let options = JobOptions::from_flags("ringmesh", flags.split_whitespace().map(Into::into).collect()).unwrap();
    let binding = Policy::new(&options).map_err(|error| error.message)?.binding;
    binding.assign(&host, ranks, host.cpus().len(), slots).map(|bound| bound.cpus)
}

/// Each rank's CPUs, or the error.
fn bind(host: &Topology, flags: &str, ranks: usize) -> String {
    let each = |cpus: &Option<Vec<Cpu>>| cpus.as_deref().map_or("-".to_owned(), show);
    assign(host, flags, ranks, &[]).map_or_else(|why| why, |all| Vec::from_iter(all.iter().map(each)).join(" "))
}

#[test]
fn the_units_are_counted() {
    let counts = |host: &Topology| Unit::ALL.map(|unit| host.count(unit));
    assert_eq!(counts(&HASWELL), [48, 24, 24, 2, 2, 2, 1]);
    assert_eq!(counts(&CASCADE_LAKE), [80, 40, 40, 2, 4, 2, 1]);
    assert_eq!(counts(&MILAN), [256, 128, 128, 16, 8, 2, 1]);
    assert_eq!(counts(&Topology::read("/absent".as_ref(), &[0, 1, 5])), [3, 3, 3, 1, 1, 1, 1]);
}

#[test]
fn by_default_no_share_crosses_a_numa_node_or_cuts_two_caches() {
    let part_of_milan = MILAN.only(&Vec::from_iter(5..45));
    for host in [&HASWELL, &CASCADE_LAKE, &MILAN, &ROME, &part_of_milan] {
        let (cores, all) = (host.count(Unit::Core), host.cpus());
        for ranks in (2..20).chain([cores - 1, cores, cores + 1, all.len()]).filter(|&ranks| ranks <= all.len()) {
            let shares = Vec::from_iter(assign(host, "", ranks, &[]).unwrap().into_iter().map(Option::unwrap));
            let used = shares.concat();
            // In logical order, so neighbours are in one cache until it is full, and no CPU is used twice.
            assert_eq!(used, Vec::from_iter(all.iter().copied().filter(|cpu| used.contains(cpu))));
            assert!(
                ranks < host.count(Unit::Numa) || used == all || all.len() == 40,
                "{ranks} ranks leave CPUs unused"
            );
            for share in shares.iter().map(|share| host.only(share)) {
                let whole = |unit| {
                    host.split(unit).iter().filter(|it| share.only(&it.cpus()) == **it).count() == share.count(unit)
                };
                assert!(share.within(Unit::Numa).is_some() && (share.within(Unit::L3).is_some() || whole(Unit::L3)));
                assert!(ranks > cores || whole(Unit::Core));
            }
        }
    }
    assert_eq!(bind(&MILAN, "", 2), "0-15,128-143 64-79,192-207");
    assert_eq!(bind(&ROME, "", 3), "0-5 6-14 15-23");
    assert_eq!([1, 25].map(|ranks| bind(&ROME, "", ranks).replace(['-', ' '], "")), ["", ""]);
}

#[test]
fn policies_mean_what_they_do_in_their_own_launchers() {
    for (host, flags, ranks, expected) in [
        (&HASWELL, "--bind-to core", 3, "0,24 2,26 4,28"),
        (&HASWELL, "--map-by socket --bind-to core", 4, "0,24 1,25 2,26 3,27"),
        (&HASWELL, "--map-by socket --bind-to core --rank-by fill", 4, "0,24 2,26 1,25 3,27"),
        (&HASWELL, "--map-by ppr:2:package --bind-to core", 4, "0,24 2,26 1,25 3,27"),
        (&HASWELL, "--map-by ppr:2:package --bind-to core --rank-by socket", 4, "0,24 1,25 2,26 3,27"),
        (&HASWELL, "--bind-to hwthread", 3, "0 24 2"),
        (&HASWELL, "--map-by core --bind-to hwthread", 3, "0 2 4"),
        (&HASWELL, "--map-by slot:PE=2:HWTCPUS", 2, "0,24 2,26"),
        (&HASWELL, "--bind-to rr", 3, "0 1 2"),
        (&HASWELL, "--bind-to user:0+2,5", 3, "0,2 5 -"),
        (&HASWELL, "--cpu-set 1,12", 2, "1-2,25-26 1-2,25-26"),
        (&HASWELL, "--map-by pe-list=12,1:ordered", 2, "1,25 2,26"),
        (&CASCADE_LAKE, "--bind-to numa", 5, "0-9,40-49 10-19,50-59 20-29,60-69 30-39,70-79 0-9,40-49"),
        (&CASCADE_LAKE, "--map-by numa --bind-to L3", 3, "0-19,40-59 0-19,40-59 20-39,60-79"),
        (&MILAN, "--map-by ppr:1:l3cache:PE=2", 3, "0-1,128-129 8-9,136-137 16-17,144-145"),
        (&MILAN, "--map-by NUMA:PE=8", 2, "0-7,128-135 16-23,144-151"),
        (&ROME, "--map-by l3cache", 2, "0-2 3-5"),
        (&ROME, "--map-by core:PE=5", 2, "0-4 5-9"),
        (&ROME, "--bind-to core:2 --map-by l3cache:2", 2, "0-1 6-7"),
        (&ROME, "--cpu-set 4-7 --bind-to core", 2, "4 5"),
        (&ROME, "--map-by slot:PE=16,OVERSUBSCRIBE", 2, "0-15 0-7,16-23"),
        (&ROME, "--map-by core --bind-to none", 2, "- -"),
    ] {
        assert_eq!(bind(host, flags, ranks), expected, "{flags}");
    }
}

#[test]
fn what_does_not_fit_is_refused() {
    for (flags, ranks, words) in [
        ("--map-by slot:PE=16", 2, "2 ranks of 16 cores each do not fit, since it has 24"),
        ("--map-by l3cache:PE=4", 1, "has 3"),
        ("--bind-to core:no-overload", 25, "do not fit"),
        ("--cpu-set 24", 1, "no Core 24"),
        ("--bind-to core:0", 1, "'0' is none of"),
        ("--map-by slot:PE=", 1, "not a number"),
    ] {
        assert!(bind(&ROME, flags, ranks).contains(words), "{}", bind(&ROME, flags, ranks));
    }
}

#[test]
fn rank_files_count_sockets_and_cores_logically() {
    let text = "# c\r\nRank 1 = b slot = 1:0-1\nrank 0=a slot=13\nrank 2=a slot=0:0;1:11\nrank 3=a slots=0, 1\n";
    let (hosts, slots): (Vec<_>, Vec<_>) = rankfile::parse("f", text.as_bytes(), &[]).unwrap().into_iter().unzip();
    let cpus = Vec::from_iter(assign(&HASWELL, "", 4, &slots).unwrap().iter().flatten().map(|cpus| show(cpus)));
    assert_eq!((hosts.concat().as_str(), cpus.join(" ").as_str()), ("abaa", "3,27 1,3,25,27 0,23-24,47 0,2,24,26"));
    assert!(assign(&ROME, "", 4, &slots).unwrap_err().contains("no Package 1"));
    for (text, words) in [
        ("", "no line for rank 0"),
        ("rank 0=a slot=0\nrank 2=a slot=0", "no line for rank 1"),
        ("rank 0=a slot=0\nrank 0=a slot=1", "line 2: rank 0 is given twice"),
        ("rank 0=a slot=1 2", "not a list of cores"),
        ("rank 0=+n0 slot=0", "+n0 is none"),
        ("rank 0=-oX slot=0", "not a host name"),
        ("0 a 1", "line 1: write a rank as"),
    ] {
        assert!(rankfile::parse("f", text.as_bytes(), &[]).unwrap_err().message.contains(words), "{text}");
    }
}
