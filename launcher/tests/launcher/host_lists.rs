//! Hostfiles, host ranges, Slurm's variables and placement.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ringmesh_launcher::hosts::{Host, Placement, expand_ranges, parse_allocation, parse_hostfile, parse_list};

use crate::harness::*;

fn show(hosts: Vec<Host>) -> String {
    hosts.iter().map(|host| format!("{}={}", host.name, host.slots)).collect::<Vec<_>>().join(" ")
}

fn file(text: &str) -> String {
    parse_hostfile("hosts", text.as_bytes()).map_or_else(|error| error.message, show)
}

#[test]
fn both_dialects_are_read() {
    let text = "a slots=2\nb:2 # spare\na\nc slots=0\nw.1.example\nw.2.example\n\n";
    assert_eq!(file(text), "a=3 b=2 c=0 w.1.example=1 w.2.example=1");
    assert_eq!(
        file("[fd00::1]:2\nfd00::2 slots=2\n[::1]\nme@[fe80::1%eth0]:3"),
        "fd00::1=2 fd00::2=2 ::1=1 me@fe80::1%eth0=3"
    );
    assert_eq!(file("n[08-10]:2\nme@b\tslots = 4 max_slots=8\nc max-slots=3"), "n08=2 n09=2 n10=2 me@b=4 c=3");
    assert_eq!(show(parse_list("a:2,n[1,3]:4, A,10.0.0.1,").unwrap()), "a=3 n1=4 n3=4 10.0.0.1=1");
}

#[test]
fn a_bad_line_is_refused_with_its_number() {
    let counts = ["a slots=x", "a:", "a:-1", "a:2 slots=2", "a slots=1 slots=2", "a 4", "a slots=99999999999"];
    let names = ["-oProxyCommand=x", "-l@a", "a;b", "@a", "a@", "n[1-", "n[3-1]", "n]", "n[]", "n[0-999999999]", "a b"];
    for line in counts.iter().chain(&names) {
        assert!(file(&format!("good\r\n\r\n{line}\r\n")).starts_with("hosts, line 3: "), "{line}");
    }
    assert_eq!(file("# nothing\n"), "hosts names no host");
    assert_eq!(file("a:0\n"), "hosts gives no host a slot");
}

#[test]
fn slurm_gives_the_hosts_and_the_ranks() {
    let plan = |nodes: &str| {
        let mut command = ringmesh(&["run", "--dry-run", "./a.out"]);
        command.env("SLURM_JOB_NODELIST", nodes).env("SLURM_TASKS_PER_NODE", "2(x3),1(x2)").finish()
    };
    let expected = "\
RANKS  HOST    STARTED BY  COMMAND
0-1    b04-09  srun        ./a.out
2-3    b04-10  srun        ./a.out
4-5    gpu     srun        ./a.out
6      n1      srun        ./a.out
7      n3      srun        ./a.out
";
    assert_eq!(plan("b04-[09-10],gpu,n[1,3]").success(), expected);
    plan("n[1-").fails(2, &["SLURM_JOB_NODELIST", "n[1-"]);
    plan("n[1-4]").fails(2, &["4 nodes", "has 5"]);
}

#[test]
fn placement_follows_the_slots_and_uses_them_again() {
    assert_eq!(Placement::Block.place(&[2, 0, 3], 4), [0, 0, 2, 2]);
    assert_eq!(Placement::Block.place(&[1, 2], 7), [0, 0, 0, 1, 1, 1, 1]);
    assert_eq!(Placement::RoundRobin.place(&[1, 0, 3, 2], 8), [0, 2, 3, 2, 3, 2, 0, 2]);
}

fn save(text: &str, encoding: u8) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match encoding {
        0 => text.into(),
        1 => marked.into(),
        2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_hostfile_means_the_same_however_it_is_saved(
        lines in prop::collection::vec(("(me@)?[a-c][0-2]?", 1..9u32, 0..3usize, "[ \t]{0,2}", "( ?#[ -~é]{0,9})?"), 1..9),
        ending in "\n|\r\n|\r|\n\n",
        encoding in 0..4u8,
    ) {
        let (mut text, mut expected) = (String::new(), Vec::<Host>::new());
        for (name, slots, style, indent, comment) in lines {
            let separator = [":", " slots=", "\tslots = "][style];
            text += &format!("{indent}{name}{separator}{slots}{comment}{ending}");
            match expected.iter_mut().find(|host| host.name == name) {
                Some(host) => host.slots += slots,
                None => expected.push(Host { name, slots }),
            }
        }
        prop_assert_eq!(parse_hostfile("hosts", &save(&text, encoding)), Ok(expected));
    }

    #[test]
    fn ranges_expand_to_the_names_that_they_stand_for(
        ranges in prop::collection::vec((0..120u32, 0..4u32, 0..4usize), 1..4),
        (before, after) in ("[a-z][a-z-]{0,3}", "(-ib)?"),
    ) {
        let (mut written, mut expected) = (Vec::new(), Vec::new());
        for (low, more, width) in ranges {
            written.push(format!("{low:0width$}-{:0width$}", low + more));
            expected.extend((low..=low + more).map(|number| format!("{before}{number:0width$}{after}")));
        }
        prop_assert_eq!(expand_ranges(&format!("{before}[{}]{after}", written.join(","))), Ok(expected));
    }

    #[test]
    fn no_text_causes_a_panic_or_a_name_that_looks_like_an_option(
        text in r"([an]|[0-9]{1,3}|slots|\(x|[-\[\]:,@=#% \n\r)é]){0,14}",
        bytes in prop::collection::vec(any::<u8>(), 0..40),
    ) {
        let _ = (expand_ranges(&text), parse_allocation("n[1-2]", Some(&text)));
        let parsed = [parse_hostfile("hosts", text.as_bytes()), parse_hostfile("hosts", &bytes), parse_list(&text)];
        for host in parsed.into_iter().flatten().flatten() {
            prop_assert!(!host.name.is_empty() && !host.name.starts_with('-') && !host.name.contains(char::is_whitespace));
        }
    }

    #[test]
    fn every_rank_is_placed_and_no_host_is_overfilled_while_another_has_room(
        mut slots in prop::collection::vec(0..5u32, 0..6), ranks in 1..40usize, round_robin: bool,
    ) {
        slots.push(1);
        let hosts = if round_robin { Placement::RoundRobin } else { Placement::Block }.place(&slots, ranks);
        prop_assert_eq!(hosts.len(), ranks);
        let rounds = ranks.div_ceil(slots.iter().sum::<u32>() as usize);
        for (host, &slots) in slots.iter().enumerate() {
            let count = hosts.iter().filter(|&&placed| placed == host).count();
            prop_assert!((slots as usize * (rounds - 1)..=slots as usize * rounds).contains(&count));
        }
    }
}
