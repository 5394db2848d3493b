//! Slurm's node lists and task counts, given as two lines.
#![no_main]

use ringmesh_launcher::hosts::{MAX_HOSTS, expand_ranges, parse_allocation};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.lines();
    let (nodes, tasks) = (lines.next().unwrap_or_default(), lines.next());
    let names = expand_ranges(nodes).unwrap_or_default();
    assert!(names.len() <= MAX_HOSTS && names.iter().all(|name| !name.is_empty() && !name.contains(['[', ']'])));
    if let Ok(hosts) = parse_allocation(nodes, tasks) {
        assert!(hosts.iter().map(|host| &host.name).eq(&names));
    }
});
