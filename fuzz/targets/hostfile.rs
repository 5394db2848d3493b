//! Hostfiles and `--host` lists. No name that they yield can pass for an option of the remote shell.
#![no_main]

use ringmesh_launcher::hosts::{MAX_HOSTS, MAX_RANKS, parse_hostfile, parse_list};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for hosts in [parse_hostfile("hosts", bytes), parse_list(&String::from_utf8_lossy(bytes))].into_iter().flatten() {
        assert!(hosts.len() <= MAX_HOSTS && hosts.iter().any(|host| host.slots > 0));
        for host in hosts {
            assert!(!host.name.is_empty() && !host.name.starts_with('-') && !host.name.contains(char::is_whitespace));
            assert!(host.slots <= MAX_RANKS);
        }
    }
});
